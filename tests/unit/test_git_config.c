/* The parser against the installed git, on seeded random files. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/file.h"
#include "policy/base/memory.h"
#include "policy/base/text.h"
#include "policy/git/config.h"

#define ROUNDS 1500

static const char *const openings[] = {"[a]\n", "[a]k=", "\xef\xbb\xbf[A.b]", "[a \"B\"]\r\nk = "};
static const char *const pieces[] = {
    "\n",   "\n",       "\r\n",    "\r",      " ",       "\t",       "\f",
    "\"",   "\"\"",     "\" x \"", "\\",      "\\n",     "\\\n",     "\\\"",
    "\\\\", "\\\r\n",   "#",       ";",       "=",       "\nKey = ", "k-1",
    "v",    "\nname",   "\n[s.T]", "\n[s \"", "\"]",     "[",        "]",
    ".",    "\xc3\xa9", "\\t",     "\\b",     "\nx=y z", "\n[s.]k=", "\n[s.t \"u\\v\"]",
};

/* Before 2.45, git turns each blank within a value into a space. */
static void flatten_blanks(char *data, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (data[i] == '\t' || data[i] == '\r')
            data[i] = ' ';
    }
}

static void list_like_git(const struct git_config *config, struct text *list)
{
    for (const struct git_entry *entry = config->entries;
         entry && entry < config->entries + config->count; entry++) {
        AUTO_FREE char *line = must_format("%s.%s%s%s%s%s", entry->section, entry->subsection ?: "",
                                           entry->subsection ? "." : "", entry->name,
                                           entry->value ? "\n" : "", entry->value ?: "");
        text_add_bytes(list, line, strlen(line) + 1);
    }
}

static bool list_with_git(const char *content, struct bytes *list)
{
    setenv("CONTENT", content, 1);
    FILE *git = popen("printf %s \"$CONTENT\" | git -C / config -f - --list -z 2>/dev/null", "r");
    cr_assert(git && read_all(fileno(git), 1 << 16, list) == 0);
    return pclose(git) == 0;
}

/* Returns whether the content was well formed. */
static bool compare_with_git(const char *content)
{
    CLEANUP(git_config_done) struct git_config config = {0};
    CLEANUP(bytes_done) struct bytes theirs = {0};
    const bool git_accepts = list_with_git(content, &theirs);
    if (git_config_parse(content, strlen(content), &config) < 0) {
        const bool has_nameless_section = strstr(content, "[.") || strstr(content, "\"]");
        cr_assert(!git_accepts || has_nameless_section, "only git accepts <%s>", content);
        return false;
    }
    char buffer[4096];
    struct text ours = TEXT_IN(buffer);
    list_like_git(&config, &ours);
    flatten_blanks(ours.data, ours.length);
    flatten_blanks(theirs.data, theirs.length);
    cr_assert(git_accepts, "only git rejects <%s>", content);
    cr_assert(ours.length == theirs.length && memcmp(buffer, theirs.data, ours.length) == 0,
              "read differently: <%s>", content);
    return true;
}

Test(git_config, reads_as_git_does)
{
    unsigned seed = 1;
    unsigned well_formed = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        char content[512];
        struct text text = TEXT_IN(content);
        text_add(&text, openings[round % ARRAY_LENGTH(openings)]);
        for (int count = rand_r(&seed) % 10; count >= 0; count--)
            text_add(&text, pieces[(size_t)rand_r(&seed) % ARRAY_LENGTH(pieces)]);
        well_formed += compare_with_git(content);
    }
    cr_expect_gt(well_formed, ROUNDS / 4);
}

Test(git_config, doubtful_files_are_refused_with_their_line)
{
    static const char with_nul[] = "[a]\nb = c\0d\n";
    struct git_config config;
    cr_expect_eq(git_config_parse(with_nul, sizeof(with_nul) - 1, &config), -EINVAL);
    cr_expect_eq(config.error_line, 2);
    git_config_done(&config);
    cr_expect_eq(git_config_parse("a = b", 5, &config), -EINVAL);
    git_config_done(&config);
}

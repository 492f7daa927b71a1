#include "policy/load/near_miss.h"

#include <strings.h>

#include "policy/base/cleanup.h"
#include "policy/base/file.h"
#include "policy/base/listing.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define MOST_EXAMINED 64 /* Each may cost a listing, at every start. */

/* Accents, the voicing marks of kana, and the vowels and finals of Hangul. */
static bool is_combining(const char *at)
{
    static const char *const ranges[][2] = {
        {"\u0300", "\u0370"}, {"\u3099", "\u309b"}, {"\u1161", "\u11c3"}};
    return ANY_OF(range, ranges, strcmp(at, range[0]) >= 0 && strcmp(at, range[1]) < 0);
}

/* A character and those that combine with it. */
static struct span take_letter(const char **at, bool *is_decomposed)
{
    struct span letter = {*at, utf8_length(*at) ?: 1};
    for (*is_decomposed = false; is_combining(*at + letter.length); *is_decomposed = true)
        letter.length += utf8_length(*at + letter.length) ?: 1;
    *at += letter.length;
    return letter;
}

/* Equal but for case or normal form. Without Unicode's tables, any composed letter has to pass for
 * any decomposed one. */
static bool look_alike(const char *one, const char *other)
{
    while (*one && *other) {
        bool first_is_split, second_is_split;
        const struct span first = take_letter(&one, &first_is_split);
        const struct span second = take_letter(&other, &second_is_split);
        if (first_is_split != second_is_split
                ? first.length == 1 || second.length == 1
                : first.length != second.length ||
                      strncasecmp(first.start, second.start, first.length) != 0)
            return false;
    }
    return !*one && !*other;
}

/* The existing path that is spelled like `path`, to be freed; or NULL. */
static char *find_lookalike(const char *path)
{
    if (!is_free_name(path))
        return must_copy(path);
    AUTO_FREE char *parent = must_copy_parent(path);
    AUTO_FREE char *directory = find_lookalike(parent);
    AUTO_LISTING listing = directory ? opendir(directory) : NULL;
    FOR_EACH_ENTRY(entry, listing) {
        if (look_alike(entry->d_name, path_name(path)))
            return must_format("%s/%s", directory[1] ? directory : "", entry->d_name);
    }
    return NULL;
}

/* `rest` is the rule's glob beneath `path`. */
static void examine(struct loader *loader, const struct rule *rule, const char *path,
                    const char *rest)
{
    const char *project = loader->places->project;
    AUTO_FREE char *meant = find_lookalike(path);
    const char *cause = "differs in case or in Unicode normal form";
    if (!meant && project && *rule->text != '~' && *rule->text != '$') {
        /* As in .gitignore, or from a subdirectory. */
        const char *cwd = loader->places->cwd;
        const size_t skipped =
            *rule->text != '/' && strcmp(rule->origin, "flags") == 0 && path_is_within(path, cwd)
                ? strlen(cwd)
                : 0;
        AUTO_FREE char *inside = must_format("%s%s", project, path + skipped);
        meant = is_free_name(inside) ? NULL : TAKE_POINTER(inside);
        cause = "lies in the project";
    }
    if (!meant)
        return;
    const bool is_relative =
        project && path_is_within(meant, project) && meant[strlen(project)] &&
        (strcmp(rule->origin, "flags") != 0 || !strcmp(loader->places->cwd, project) ||
         !strncmp(rule->text, "**/", 3));
    AUTO_FREE char *shown =
        is_relative ? must_copy(meant + strlen(project) + 1) : loader_shorten(loader, meant);
    loader_notice(loader, "%s: %s.deny %s matches nothing; did you mean %s%s%s%s, which %s?",
                  rule->origin, policy_op_name(rule->op), rule->text,
                  strncmp(rule->text, "**/", 3) == 0 ? "**/" : "", shown, *rest ? "/" : "", rest,
                  cause);
}

void loader_note_near_misses(struct loader *loader)
{
    size_t examined = 0;
    EACH_RULE(rule, &loader->policy->rules)
    {
        if (rule->op > POLICY_WRITE || rule->flags != RULE_DENY || examined == MOST_EXAMINED)
            continue;
        /* Of a name at any depth, only the top level is looked at. */
        const bool anywhere = strncmp(rule->text, "**/", 3) == 0 &&
                              !strpbrk(rule->text + 3, "*?[\\") && *rule->pattern;
        AUTO_FREE char *path =
            anywhere ? must_format("%s%s", rule->base, rule->text + 2) : must_copy(rule->base);
        if (!is_free_name(path))
            continue;
        examined++;
        examine(loader, rule, path, anywhere ? "" : rule->pattern);
    }
}

#include <criterion/criterion.h>
#include <iconv.h>
#include <stdint.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/sha256.h"
#include "policy/base/text.h"
#include "policy/json/json.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static void expect_meaning(const char *data, size_t length, const char *meaning)
{
    CLEANUP(json_done) cJSON *root = NULL;
    struct json_error error;
    cr_assert_eq(json_parse(data, length, &root, &error), 0, "%s", meaning);
    AUTO_FREE char *printed = cJSON_PrintUnformatted(root);
    cr_expect_str_eq(printed, meaning);
}

Test(json, reads_files_as_people_save_them)
{
    expect_meaning(BYTES("\xef\xbb\xbf{\r\n\"a\": [1, 2,],\r\n}\r\n"), "{\"a\":[1,2]}");
    expect_meaning(BYTES("// x\r[\"//\", /* , */ \"/*\", // y\n]"), "[\"//\",\"/*\"]");
    expect_meaning(BYTES("[\xc2\xa0\"\\\\u0000\"]"), "[\"\\\\u0000\"]");
}

Test(json, reads_utf16)
{
    /* glibc loads it from a module, which Debian's libraries for cross-building leave out. */
    iconv_t converter = iconv_open("UTF-8", "UTF-16LE");
    if ((intptr_t)converter == -1)
        cr_skip_test("this C library has no converter for UTF-16");
    iconv_close(converter);
    expect_meaning(BYTES("\xff\xfe[\0\"\0\xe9\0\x3d\xd8\x00\xde\"\0]\0"),
                   "[\"\xc3\xa9\xf0\x9f\x98\x80\"]");
    expect_meaning(BYTES("\xfe\xff\0[\0]"), "[]");
    expect_meaning(BYTES("[\0]\0"), "[]");
}

Test(json, errors_give_the_line_and_the_cause)
{
    static const struct {
        const char *data;
        size_t length;
        unsigned line;
        const char *cause;
    } cases[] = {
        {BYTES("{\"a\": 1,\n\"\\u0061\": 2}"), 2, "repeated"},
        {BYTES("[\n\"a\\u0000b\"]"), 2, "\\u0000"},
        {BYTES("{}\n\n{}"), 3, "the end of the file"},
        {BYTES("{} \0{}"), 1, "neither UTF-8 nor UTF-16"},
        {BYTES("/*\r\n*/[1\r\n2]"), 3, "a comma"},
        {BYTES("[,]"), 1, "a value"},
        {BYTES("{'a': 1}"), 1, "straight double quotes"},
        {BYTES("[\"caf\xe9\"]"), 1, "not UTF-8"},
        {BYTES("[\"a\n\"]"), 1, "closing quote"},
        {BYTES("[\"C:\\Users\"]"), 1, "backslash"},
        {BYTES("[\n\n\"\\ud800\"]"), 3, "malformed"},
        {BYTES("[1 /* "), 1, "never closed"},
        {BYTES("{\"a\": ["), 1, "the file ends"},
        {BYTES("// nothing\n"), 1, "empty"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        cJSON *root = NULL;
        struct json_error error = {0};
        cr_expect_lt(json_parse(cases[i].data, cases[i].length, &root, &error), 0, "case %zu", i);
        cr_expect_eq(error.line, cases[i].line, "case %zu: line %u", i, error.line);
        cr_expect(strstr(error.message, cases[i].cause), "case %zu: %s", i, error.message);
    }
}

Test(json, nesting_is_limited)
{
    char text[2 * (JSON_MAX_DEPTH + 1)];
    memset(text, '[', sizeof(text) / 2);
    memset(text + sizeof(text) / 2, ']', sizeof(text) / 2);
    CLEANUP(json_done) cJSON *root = NULL;
    struct json_error error;
    cr_expect_eq(json_parse(text, sizeof(text), &root, &error), -EINVAL);
    cr_expect_eq(json_parse(text + 1, sizeof(text) - 2, &root, &error), 0);
}

Test(sha256, matches_the_standard_examples)
{
    static const char *const cases[][2] = {
        {"", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
        {"abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
        {"abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq",
         "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1"},
        {"abcdefghbcdefghicdefghijdefghijkefghijklfghijklmghijklmnhijklmnoijklmnopjklmnopqklmnopqrl"
         "mnopqrsmnopqrstnopqrstu",
         "cf5b16a778af8380036ce59e7b0492370b249b11e8f07a51afac45037afee9d1"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char digest[SHA256_HEX_SIZE];
        sha256_hex(cases[i][0], strlen(cases[i][0]), digest);
        cr_expect_str_eq(digest, cases[i][1]);
    }
}

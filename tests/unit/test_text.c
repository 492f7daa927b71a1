#include <criterion/criterion.h>

#include "policy/base/path.h"
#include "policy/base/text.h"

Test(text, shell_words_are_inert)
{
    static const char *const cases[][2] = {
        {"plain/path.c", "plain/path.c"}, {"", "''"},
        {"a b$(c)", "'a b$(c)'"},         {"it's", "'it'\\''s'"},
        {"caf\xc3\xa9", "'caf\xc3\xa9'"}, {"a\n'\033\xff", "$'a\\x0a\\'\\x1b\\xff'"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char buffer[64];
        struct text text = TEXT_IN(buffer);
        text_add_shell_word(&text, cases[i][0]);
        cr_expect_str_eq(buffer, cases[i][1]);
    }
}

Test(text, overflow_is_cut_and_flagged)
{
    char buffer[4];
    struct text text = TEXT_IN(buffer);
    text_add_number(&text, 12345);
    cr_expect_str_eq(buffer, "123");
    cr_expect(text.truncated);
}

Test(path, join_normalises)
{
    static const char *const cases[][3] = {
        {"/a/b", "../c/./d//", "/a/c/d"},
        {"/a", "/x/../../y", "/y"},
        {"/", "..", "/"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char buffer[32];
        cr_assert_eq(path_join(buffer, sizeof(buffer), cases[i][0], cases[i][1]), 0);
        cr_expect_str_eq(buffer, cases[i][2]);
    }
}

Test(path, within_respects_name_boundaries)
{
    cr_expect(path_is_within("/a/b", "/a"));
    cr_expect(path_is_within("/a", "/"));
    cr_expect_not(path_is_within("/ab", "/a"));
    cr_expect_not(path_is_within("/a", ""));
}

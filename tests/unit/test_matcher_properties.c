/* Seeded random inputs: the matcher against a naive model, and what the floor assumes of it. */
#include <criterion/criterion.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/memory.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/match/decide.h"
#include "policy/match/glob.h"
#include "tests/unit/matcher_model.h"

#define PROJECT "/a/b"
#define PICK(choices) ((choices)[below(ARRAY_LENGTH(choices))])

static const char *const names[] = {"a", "b", "ab", "A"};
static const char *const name_patterns[] = {"a", "b", "*", "**", "**", "a*", "?", "[ab]", "*b"};

static uint64_t state = 1;

static unsigned below(size_t limit)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)((state >> 33) % limit);
}

/* `count` random pieces, each after `separator`. */
static char *join(const char *const *pieces, size_t choices, unsigned count, const char *separator)
{
    char buffer[256];
    struct text text = TEXT_IN(buffer);
    for (unsigned i = 0; i < count; i++) {
        text_add(&text, separator);
        text_add(&text, pieces[below(choices)]);
    }
    return must_copy(buffer);
}

static char *random_path(unsigned depth)
{
    return join(names, ARRAY_LENGTH(names), depth, "/");
}

static char *random_pattern(unsigned depth)
{
    return join(name_patterns, ARRAY_LENGTH(name_patterns), depth, "/");
}

static void add_random_rule(struct rule_list *list)
{
    static const unsigned kinds[] = {
        0,           0,          0,           0, RULE_DENY, RULE_DENY, RULE_DENY | RULE_EXACT,
        RULE_EXCEPT, RULE_FENCE, RULE_PROJECT};
    struct rule rule = {.op = below(2), .flags = PICK(kinds), .layer = below(3)};
    AUTO_FREE char *base = rule.flags == RULE_PROJECT ? must_copy(PROJECT) : random_path(below(3));
    const bool literal = (rule.flags & (RULE_PROJECT | RULE_FENCE)) || below(2);
    AUTO_FREE char *pattern = random_pattern(1 + below(3));
    rule.flags |= rule.layer == 0 ? RULE_PRESET : 0;
    rule.base = *base ? base : "/";
    rule.pattern = literal ? "" : pattern + 1;
    rule_list_add(list, &rule);
}

static struct policy_image *random_policy(struct rule_list *list)
{
    for (unsigned count = 1 + below(12); count > 0; count--)
        add_random_rule(list);
    return image_compile(list, "/home", PROJECT, 0);
}

Test(matcher_properties, names_match_as_with_fnmatch)
{
    static const char *const pieces[] = {"a",     "b",    "*",    "*",   "?",   "[ab]", "[!a]",
                                         "[a-c]", "[]a]", "[a-]", "\\*", "\\a", "-",    "]"};
    static const char *const letters[] = {"a", "a", "b", "c", "*", "-", "]"};
    unsigned matches = 0;
    for (int round = 0; round < 100000; round++) {
        AUTO_FREE char *pattern = join(pieces, ARRAY_LENGTH(pieces), 1 + below(5), "");
        AUTO_FREE char *name = join(letters, ARRAY_LENGTH(letters), 1 + below(5), "");
        const bool matched = glob_match_name(span_of(pattern), span_of(name), false);
        if (matched != plainly_matches(pattern, name))
            cr_assert_fail("%s against %s", pattern, name);
        matches += matched;
    }
    cr_assert_gt(matches, 5000);
}

Test(matcher_properties, paths_match_as_in_the_model)
{
    unsigned matches = 0;
    for (int round = 0; round < 50000; round++) {
        AUTO_FREE char *pattern = random_pattern(1 + below(5));
        AUTO_FREE char *path = random_path(1 + below(6));
        const bool matched = glob_match_path(span_of(pattern + 1), span_of(path + 1), false);
        if (matched != plainly_matches(pattern + 1, path + 1))
            cr_assert_fail("%s against %s", pattern, path);
        matches += matched;
    }
    cr_assert_gt(matches, 5000);
}

Test(matcher_properties, verdicts_are_the_models)
{
    unsigned verdicts[2] = {0};
    for (int round = 0; round < 3000; round++) {
        CLEANUP(rule_list_done) struct rule_list list = {0};
        AUTO_FREE struct policy_image *image = random_policy(&list);
        for (int i = 0; i < 30; i++) {
            AUTO_FREE char *path = random_path(1 + below(5));
            const bool reads = decide_path(image, POLICY_READ, path).allowed;
            const bool writes = decide_path(image, POLICY_WRITE, path).allowed;
            if (reads != plainly_allows(&list, PROJECT, POLICY_READ, path) ||
                writes != plainly_allows(&list, PROJECT, POLICY_WRITE, path) || (writes && !reads))
                cr_assert_fail("round %d, %s", round, path);
            verdicts[reads]++;
        }
    }
    cr_assert(verdicts[false] > 10000 && verdicts[true] > 10000);
}

/* The floor grants such a tree whole, so a denial in it would not be enforced. */
Test(matcher_properties, an_allowed_tree_without_holes_is_allowed_throughout)
{
    unsigned trees = 0;
    for (int round = 0; round < 30000; round++) {
        CLEANUP(rule_list_done) struct rule_list list = {0};
        AUTO_FREE struct policy_image *image = random_policy(&list);
        AUTO_FREE char *tree = random_path(1 + below(2));
        const enum policy_op op = below(2);
        if (!decide_path(image, op, tree).allowed || find_hole_beneath(image, op, tree, false))
            continue;
        trees++;
        for (int i = 0; i < 30; i++) {
            AUTO_FREE char *rest = random_path(1 + below(3));
            AUTO_FREE char *path = must_format("%s%s", tree, rest);
            if (!decide_path(image, op, path).allowed)
                cr_assert_fail("round %d, %s in %s", round, path, tree);
        }
    }
    cr_assert_gt(trees, 1000);
}

static char *repeat(const char *piece, size_t count, const char *end)
{
    const size_t size = strlen(piece) * count + strlen(end) + 1;
    struct text text = text_in(must_allocate(size), size);
    for (size_t i = 0; i < count; i++)
        text_add(&text, piece);
    text_add(&text, end);
    return text.data;
}

/* A matcher that backtracked would need more than 2^100 steps, and never return. */
Test(matcher_properties, no_glob_takes_exponential_time, .timeout = 120)
{
    AUTO_FREE char *stars = repeat("*a", 100, "b");
    AUTO_FREE char *name = repeat("a", 255, "");
    cr_assert_not(glob_match_name(span_of(stars), span_of(name), false));

    AUTO_FREE char *pattern = repeat("**/*a*/", 100, "b*");
    AUTO_FREE char *path = repeat("/a", 2000, "");
    CLEANUP(rule_list_done) struct rule_list list = {0};
    rule_list_add(&list, &(struct rule){.base = "/", .pattern = pattern});
    AUTO_FREE struct policy_image *image = image_compile(&list, "/home", "", 0);
    cr_assert_not(decide_path(image, POLICY_READ, path).allowed);
    path[strlen(path) - 1] = 'b';
    cr_assert(decide_path(image, POLICY_READ, path).allowed);
}

static void check_is_within(const struct policy_image *image, const struct policy_rule *rule)
{
    if (rule && ((const char *)(rule + 1) > image_string(image, image->size) ||
                 rule->text + strlen(image_string(image, rule->text)) >= image->size))
        cr_assert_fail("a rule lies outside the image");
}

Test(matcher_properties, a_damaged_image_is_refused_or_safe_to_use, .timeout = 120)
{
    unsigned outcomes[2] = {0};
    for (int round = 0; round < 20000; round++) {
        CLEANUP(rule_list_done) struct rule_list list = {0};
        AUTO_FREE struct policy_image *image = random_policy(&list);
        const size_t size = image->size;
        if (!image_validate(image, size) || image_validate(image, below(size)))
            cr_assert_fail("round %d", round);
        for (unsigned count = 1 + below(3); count > 0; count--)
            ((unsigned char *)image)[below(size)] = (unsigned char)below(below(2) ? 256 : 8);
        const bool valid = image_validate(image, size);
        outcomes[valid]++;
        for (int i = 0; valid && i < 5; i++) {
            AUTO_FREE char *path = random_path(1 + below(4));
            check_is_within(image, decide_path(image, below(2), path).rule);
            check_is_within(image, find_hole_beneath(image, below(2), path, false));
            check_is_within(image, find_rule_through(image, path));
        }
    }
    cr_assert(outcomes[false] > 1000 && outcomes[true] > 1000);
}

/* Damage to a compiled policy: every three bytes are an offset and a new value for it. */
#include <stdlib.h>

#include "policy/base/cleanup.h"
#include "policy/load/rules.h"
#include "policy/match/decide.h"
#include "policy/match/explain.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct rule rules[] = {
    {POLICY_READ, RULE_PRESET, .base = "/"},
    {POLICY_READ, RULE_PRESET | RULE_FENCE, .base = "/h"},
    {POLICY_READ, RULE_DENY, .layer = 1, .base = "/h/p", .pattern = "**/.env*"},
    {POLICY_READ, RULE_EXCEPT, .layer = 1, .base = "/h/p", .pattern = "**/.env.sample"},
    {POLICY_WRITE, RULE_PROJECT | RULE_IN_FLOOR, .base = "/h/p"},
    {POLICY_WRITE, RULE_DENY, JUDGE_GIT_CONFIG, .base = "/h/p", .pattern = "**/.git/config"},
    {POLICY_RUN, RULE_DENY, .pattern = "git push"},
    {POLICY_ENV, RULE_DENY, .pattern = "*TOKEN"},
};

static void ask(const struct policy_image *image, const char *path)
{
    for (enum policy_op op = POLICY_READ; op <= POLICY_WRITE; op++) {
        char line[EXPLANATION_SIZE];
        struct text text = TEXT_IN(line);
        describe_rule(&text, image, decide_path(image, op, path).rule);
        describe_rule(&text, image, find_hole_beneath(image, op, path, false));
    }
    find_rule_through(image, path);
    floor_grants_write(image, path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(rule_list_done) struct rule_list list = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(rules); i++)
        rule_list_add(&list, &rules[i]);
    AUTO_FREE struct policy_image *image = image_compile(&list, "/h", "/h/p", 0);
    const size_t image_size = image->size;
    for (size_t i = 0; i + 2 < size; i += 3)
        ((uint8_t *)image)[((size_t)data[i] << 8 | data[i + 1]) % image_size] = data[i + 2];
    if (!image_validate(image, image_size))
        return 0;
    static const char *const paths[] = {"/", "/h", "/h/p/a/.env.sample", "/h/p/.git/config"};
    for (size_t i = 0; i < ARRAY_LENGTH(paths); i++)
        ask(image, paths[i]);
    decide_command(image, "git", (const char *const[]){"git", "-C", "x", "push", NULL});
    decide_variable(image, "A_TOKEN=1");
    return 0;
}

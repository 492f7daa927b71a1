#include "policy/match/explain.h"

#include "policy/base/path.h"
#include "policy/match/advice.h"

void describe_rule(struct text *text, const struct policy_image *image,
                   const struct policy_rule *rule)
{
    if (!rule) {
        text_add(text, "default: no rule allows it");
        return;
    }
    TEXT_ADD(text, image_string(image, rule->origin), ": ");
    if (rule->op == POLICY_LISTEN) {
        text_add(text, "net.listen ");
    } else if (is_git_op(rule->op)) {
        text_add(text, rule->op == POLICY_PUSH ? "git.push " : "git.sign ");
    } else if (is_broker_op(rule->op)) {
        text_add(text, rule->op == POLICY_DOWNLOAD ? "net.download " : "credentials ");
    } else {
        TEXT_ADD(text, policy_op_name(rule->op), rule->flags & RULE_DENY ? ".deny " : ".allow ");
    }
    text_add(text, image_string(image, rule->text));
}

/* What follows `home` in `path` ("" or "/..."), or NULL if it lies elsewhere. */
static const char *beneath_home(const char *home, const char *path)
{
    return strlen(home) > 1 && path_is_within(path, home) ? path + strlen(home) : NULL;
}

void describe_path(struct text *text, const char *home, const char *path)
{
    const char *rest = beneath_home(home, path);
    if (rest)
        text_add(text, "~");
    text_add_printable(text, rest ? rest : path);
}

/* Listing the root directory is no reason to open everything beneath it. */
static bool has_fix(const struct denial *denial)
{
    const char *target = denial->remedy ? denial->remedy : denial->target;
    return !denial->advice && *target && strcmp(target, "/") != 0;
}

void describe_fix(struct text *text, const char *home, const struct denial *denial)
{
    const char *target = denial->remedy ? denial->remedy : denial->target;
    if (!has_fix(denial))
        return;
    TEXT_ADD(text, "agentguard allow ",
             policy_op_name(strcmp(target, GPU_DEVICES) == 0 ? POLICY_WRITE : denial->op));
    if (denial->op == POLICY_SIGN)
        return;
    text_add(text, " ");
    const char *rest = denial->op <= POLICY_WRITE ? beneath_home(home, target) : NULL;
    if (rest)
        text_add(text, *rest ? "~/" : "~");
    if (!rest || *rest)
        text_add_shell_word(text, rest ? rest + 1 : target);
}

void describe_denial(struct text *text, const char *home, const struct denial *denial)
{
    TEXT_ADD(text, "agentguard: denied ", policy_op_name(denial->op), " ");
    text_add_printable(text, denial->target);
    text_add(text, " (");
    text_add_printable(text, denial->rule);
    text_add(text, ")");
    if (denial->reason) {
        text_add(text, ": ");
        text_add_printable(text, denial->reason);
    }
    text_add(text, ". Retrying will not help");
    if (has_fix(denial)) {
        text_add(text, "; the user can allow it from outside with: ");
        describe_fix(text, home, denial);
    } else if (denial->advice) {
        TEXT_ADD(text, "; ", denial->advice);
    }
    text_add(text, "\n");
    text->data[text->length - 1] = '\n'; /* even when cut short */
}

void describe_verdict(struct text *text, const struct policy_image *image, struct denial denial,
                      struct verdict verdict)
{
    char rule[EXPLANATION_SIZE / 2];
    struct text rule_text = TEXT_IN(rule);
    describe_rule(&rule_text, image, verdict.rule);
    denial.rule = rule;
    struct text room = TEXT_OF(EXPLANATION_SIZE / 2);
    advise(&denial, image, verdict.rule, NULL, &room);
    describe_denial(text, image_string(image, image->home), &denial);
}

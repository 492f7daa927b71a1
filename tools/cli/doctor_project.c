/* `agentguard doctor --project`: prints a checkup. */
#include "policy/base/cleanup.h"
#include "tools/cli/checkup.h"
#include "tools/cli/cli.h"

static void print_text(const struct checkup *checkup)
{
    EACH_CHILD(finding, checkup->findings) {
        printf("%s: %s\n  %s%s\n", json_string(finding, "source"), json_string(finding, "problem"),
               json_member(finding, "fix") ? "to allow it: " : "",
               json_string(finding, "fix") ?: json_string(finding, "advice"));
    }
    if (checkup->unlisted)
        printf("and %zu more\n", checkup->unlisted);
    puts(checkup->findings->child ? "\nThese would be denied. The project's files chose some of "
                                    "them, so read before you paste."
                                  : "Nothing in the settings that were read would be denied.");
}

static int print_json(const struct checkup *checkup)
{
    CLEANUP(json_done) cJSON *root = cJSON_CreateObject();
    cJSON_AddItemReferenceToObject(root, "findings", checkup->findings);
    cJSON_AddNumberToObject(root, "unlisted", (double)checkup->unlisted);
    AUTO_FREE char *text = cJSON_Print(root);
    return text && puts(text) >= 0 ? 0 : EXIT_GUARD_FAILED;
}

int doctor_project(struct options *options)
{
    if (inside_sandbox())
        return GIVE_UP("doctor reads settings that are closed here; run it outside this sandbox");
    CLEANUP(policy_done) struct policy policy = {0};
    if (options_load_policy(options, options->operands, false, &policy) < 0)
        return EXIT_GUARD_FAILED;
    if (!policy.places.project)
        return GIVE_UP("this is no project's directory; run `doctor --project` in one");
    CLEANUP(json_done) cJSON *findings = cJSON_CreateArray();
    struct checkup checkup = {.policy = &policy, .findings = findings};
    checkup_run(&checkup, (const char *const *)options->operands);
    if (options->json)
        return print_json(&checkup);
    print_text(&checkup);
    return 0;
}

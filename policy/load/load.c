#include "policy/load/load.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "policy/base/cleanup.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/base/tree.h"
#include "policy/load/brokering.h"
#include "policy/load/builtin.h"
#include "policy/load/enclosing.h"
#include "policy/load/git_grants.h"
#include "policy/load/near_miss.h"
#include "policy/load/presets.h"
#include "policy/load/protections.h"
#include "policy/load/suggest.h"
#include "policy/load/trust.h"
#include "policy/load/undo.h"

/* What policy_refresh() needs. */
struct policy_history {
    struct stat allowances; /* zeroed while there is no such file */
    struct policy_image **old_images;
    size_t old_image_count;
};

/* The users' layers, lowest first. */
struct files {
    struct sources user;
    struct enclosing *enclosing;
    struct sources project;
    struct sources allowances;
    struct sources named;
};

static void files_done(struct files *files)
{
    sources_done(&files->user);
    enclosing_done(&files->enclosing);
    sources_done(&files->project);
    sources_done(&files->allowances);
    sources_done(&files->named);
}

/* Notes the file's identity first, so that a change during the read is seen the next time. */
static bool allowances_changed(struct policy *policy)
{
    struct stat now = {0};
    if (!policy->places.allowances || stat(policy->places.allowances, &now) < 0)
        return false;
    const struct stat before = policy->history->allowances;
    policy->history->allowances = now;
    return now.st_ino != before.st_ino || now.st_size != before.st_size ||
           now.st_ctime != before.st_ctime;
}

static int read_allowances(struct loader *loader, struct sources *sources)
{
    const char *path = loader->places->allowances;
    const int result = sources_read(loader, sources, path, OPTIONAL);
    if (result == 0 && (sources->count > 1 || sources_preset(sources, NULL)))
        return loader_fail(loader, "%s may hold only rules, not \"preset\" or \"extends\"", path);
    return result;
}

static int read_files(struct loader *loader, struct files *files)
{
    const struct places *places = loader->places;
    const struct strings *named = &loader->request->policy_files;
    bool has_own_layer = places->project != NULL;
    int result = sources_read(loader, &files->user, places->user_policy, OPTIONAL);
    for (size_t i = 0; i < named->count && result == 0; i++) {
        result = sources_read(loader, &files->named, named->items[i], REQUIRED);
        has_own_layer = has_own_layer && !is_same_file(named->items[i], places->project_policy);
    }
    if (result == 0)
        result = enclosing_read(loader, &files->enclosing);
    files->project.wants_digest = true;
    if (result == 0 && has_own_layer)
        result = sources_read(loader, &files->project, places->project_policy, OPTIONAL);
    if (result == 0 && allowances_changed(loader->policy))
        result = read_allowances(loader, &files->allowances);
    return result;
}

static const char *preset_beneath_project(const struct files *files)
{
    return enclosing_preset(files->enclosing, sources_preset(&files->user, "code"));
}

static void gather_bounds(struct loader *loader, const struct sources *sources, bool trusted,
                          struct bounds *bounds)
{
    for (size_t i = 0; i < sources->count; i++)
        bounds_add(loader, sources->items[i].root, trusted, bounds);
}

/* The command line has the last word. */
static const char *base_named_over(const struct loader *loader, const struct files *files,
                                   const char *base)
{
    const char *flag = loader->request->preset;
    return flag && preset_is_base(flag) ? flag : sources_preset(&files->named, base);
}

static void list_loosened_bounds(struct loader *loader, const struct files *files)
{
    if (files->project.count == 0)
        return;
    struct bounds beneath = {0};
    CLEANUP(json_done)
    cJSON *base = preset_parse(base_named_over(loader, files, preset_beneath_project(files)));
    bounds_add(loader, base, true, &beneath);
    gather_bounds(loader, &files->user, true, &beneath);
    for (const struct enclosing *file = files->enclosing; file; file = file->inner)
        gather_bounds(loader, &file->sources, false, &beneath);
    for (size_t i = 0; i < files->project.count; i++)
        bounds_list_widenings(loader, files->project.items[i].root, &beneath,
                              &loader->policy->trust.widenings);
}

static void check_trust(struct loader *loader, const struct files *files)
{
    struct project_trust *trust = &loader->policy->trust;
    trust_list_widenings(&files->project, preset_beneath_project(files), &trust->widenings);
    list_loosened_bounds(loader, files);
    memcpy(trust->digest, files->project.digest, sizeof(trust->digest));
    const size_t count = trust->widenings.count;
    trust->withheld = count > 0 && !loader->request->assume_trust &&
                      !trust_is_recorded(loader->places, trust->digest);
    if (!trust->withheld)
        return;
    char buffer[512];
    struct text list = TEXT_IN(buffer);
    const size_t shown = count < 4 ? count : 4;
    for (size_t i = 0; i < shown; i++) {
        text_add(&list, i ? ", " : "");
        text_add_bytes(&list, trust->widenings.items[i], strnlen(trust->widenings.items[i], 100));
    }
    AUTO_FREE char *more = count > shown ? must_format(" and %zu more", count - shown) : NULL;
    text_add(&list, more ?: "");
    loader_notice(loader,
                  PROJECT_POLICY_NAME " is not trusted, so only its denies apply. Ignoring %s. "
                                      "Read it, then run: agentguard config trust",
                  buffer);
}

static int unknown_preset(struct loader *loader, const char *name)
{
    CLEANUP(strings_done) struct strings names = {0};
    for (const struct preset *preset = embedded_presets; preset->name; preset++) {
        if (!strchr(preset->name, '/'))
            strings_add(&names, preset->name);
    }
    AUTO_FREE char *advice = suggest_word(name, (const char *const *)names.items);
    return loader_fail(loader, "unknown preset \"%.100s\"; %s", name, advice);
}

static int choose_presets(struct loader *loader, const struct files *files)
{
    const char *base = preset_beneath_project(files);
    const char *wanted = sources_preset(&files->project, base);
    if (!loader->policy->trust.withheld || preset_narrows(wanted, base))
        base = wanted;
    loader->base = base_named_over(loader, files, base);

    const char *flag = loader->request->preset;
    if (flag && preset_is_agent(flag))
        loader->agent = flag;
    else if (flag && !preset_is_base(flag))
        return unknown_preset(loader, flag);
    return 0;
}

static int add_flags(struct loader *loader)
{
    loader_begin_layer(loader, LAYER_FLAGS, "flags");
    int result = bounds_add_flags(loader);
    for (size_t i = 0; i < loader->request->flag_rule_count && result == 0; i++) {
        const struct flag_rule *flag = &loader->request->flag_rules[i];
        result =
            loader_add_rule(loader, flag->op, flag->deny ? RULE_DENY : 0, JUDGE_NONE, flag->text);
    }
    return result;
}

static int add_project_layers(struct loader *loader, const struct sources *project,
                              enum rule_choice choice)
{
    loader->is_projects = true;
    const int result = sources_add(loader, project, choice);
    loader->is_projects = false;
    return result;
}

static int add_layers(struct loader *loader, const struct files *files)
{
    const enum rule_choice trusted = loader->policy->trust.withheld ? ONLY_DENIES : ALL_RULES;
    int result = 0;
    if ((result = add_base_layer(loader)) < 0 || (result = add_agent_layer(loader)) < 0 ||
        (result = sources_add(loader, &files->user, ALL_RULES)) < 0 ||
        (result = enclosing_add(loader, files->enclosing)) < 0 ||
        (result = add_project_layers(loader, &files->project, trusted)) < 0)
        return result;
    const unsigned allowance_layer = loader->policy->allowance_layer = loader->layer + 1;
    if ((result = sources_add(loader, &files->allowances, ALL_RULES)) < 0)
        return result;
    loader->layer = allowance_layer;
    if ((result = sources_add(loader, &files->named, ALL_RULES)) < 0 ||
        (result = add_flags(loader)) < 0)
        return result;
    bounds_add_notify(loader, &files->user, true);
    bounds_add_notify(loader, &files->project, false);
    bounds_add_notify(loader, &files->named, true);
    /* A question can be asked only about a call that the monitor sees. */
    loader->policy->watch_reads |= loader->policy->bounds.values[BOUND_WAIT] != 0;
    return add_own_protections(loader) ?: add_git_broker_rules(loader);
}

/* Asks for a name that exists, in the other case. Nothing is created. */
static bool ignores_case(const char *project)
{
    AUTO_FREE char *lower = must_format("%s/.git", project);
    AUTO_FREE char *upper = must_format("%s/.GIT", project);
    if (access(lower, F_OK) == 0)
        return is_same_file(upper, lower);
    AUTO_FREE char *swapped = must_copy(project);
    for (char *at = swapped + (path_name(project) - project); *at; at++) {
        if ((*at | 0x20) >= 'a' && (*at | 0x20) <= 'z')
            *at ^= 0x20;
    }
    return strcmp(swapped, project) != 0 && is_same_file(swapped, project);
}

static void compile(struct policy *policy, unsigned flags)
{
    const struct places *places = &policy->places;
    policy->image =
        image_compile(&policy->rules, places->home, places->project ? places->project : "", flags);
}

int policy_load(const struct policy_request *request, struct policy *policy)
{
    *policy = (struct policy){.history = must_allocate(sizeof(*policy->history))};
    policy->undo = (struct undo_settings){.is_enabled = true, .keep = UNDO_DEFAULT_KEEP};
    policy->services = must_copy(request->services ?: "");
    int result = places_find(&policy->places, &policy->error);
    if (result < 0)
        return result;
    if (request->original)
        places_stand_in(&policy->places, request->original);
    CLEANUP(loader_done)
    struct loader loader = {.request = request, .policy = policy, .places = &policy->places};
    CLEANUP(files_done) struct files files = {0};
    if ((result = read_files(&loader, &files)) < 0)
        return result;
    check_trust(&loader, &files);
    if ((result = choose_presets(&loader, &files)) < 0 ||
        (result = add_layers(&loader, &files)) < 0)
        return result;
    loader_check_links(&loader);
    if ((result = loader_protect_users_trees(&loader, 0)) < 0)
        return result;
    loader_protect_shared(&loader);
    loader_note_near_misses(&loader);
    const char *project = policy->places.project;
    policy->undo.is_enabled &= !request->no_undo;
    compile(policy, (policy->undo.is_enabled ? IMAGE_JOURNAL : 0) |
                        (request->original ? IMAGE_DISPOSABLE : 0) |
                        (project && ignores_case(project) ? IMAGE_FOLD_CASE : 0) |
                        (loader.verify_tls ? IMAGE_VERIFY_TLS : 0) | loader.own);
    const size_t count = policy->rules.count;
    if ((result = loader_add_brokering(&loader)) < 0 || policy->rules.count == count)
        return result;
    loader_check_links(&loader);
    AUTO_FREE struct policy_image *first = policy->image;
    compile(policy, first->flags);
    return 0;
}

static bool has_rule(const struct rule_list *rules, size_t count, const struct rule *wanted)
{
    for (const struct rule *rule = rules->items; rule < rules->items + count; rule++) {
        if (rule->layer == wanted->layer && rule->op == wanted->op &&
            (rule->flags & RULE_DENY) == (wanted->flags & RULE_DENY) &&
            strcmp(rule->text, wanted->text) == 0)
            return true;
    }
    return false;
}

static int add_allowances(struct loader *loader, const struct flag_rule *approved)
{
    if (approved) {
        loader_begin_layer(loader, LAYER_FILE, "approved");
        return loader_add_rule(loader, approved->op, 0, JUDGE_NONE, approved->text);
    }
    CLEANUP(sources_done) struct sources sources = {0};
    return read_allowances(loader, &sources) ?: sources_add(loader, &sources, ALL_RULES);
}

/* Adds the `approved` rule, or without one those that are new in the file of allowances. */
static bool widen(struct policy *policy, const struct flag_rule *approved)
{
    /* Work on a copy: the check of symlinks needs every rule, and a bad file must change nothing.
     */
    CLEANUP(policy_done) struct policy trial = {0};
    const size_t known = policy->rules.count;
    for (size_t i = 0; i < known; i++)
        rule_list_add(&trial.rules, &policy->rules.items[i]);
    struct policy_history *history = policy->history;
    CLEANUP(loader_done) struct loader loader = {.policy = &trial, .places = &policy->places};
    loader.layer = policy->allowance_layer - 1;
    if (add_allowances(&loader, approved) < 0)
        return false;
    loader_check_links(&loader);

    /* Only allows: the floor already holds what it was given, so a new deny would not be kept.
     * And the broker's certificate covers only the hosts that it started with. */
    for (size_t i = known; i < trial.rules.count; i++) {
        const struct rule *rule = &trial.rules.items[i];
        if (!(rule->flags & RULE_DENY) && !is_broker_op(rule->op) &&
            !has_rule(&policy->rules, known, rule))
            rule_list_add(&policy->rules, rule);
    }
    loader.policy = policy;
    if (policy->rules.count == known || loader_protect_users_trees(&loader, known) < 0)
        return false;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers
    APPEND(history->old_images, history->old_image_count, policy->image);
    compile(policy, policy->image->flags);
    return true;
}

bool policy_refresh(struct policy *policy)
{
    return allowances_changed(policy) && widen(policy, NULL);
}

bool policy_approve(struct policy *policy, enum policy_op op, const char *rule)
{
    return widen(policy, &(struct flag_rule){.op = op, .text = rule});
}

void policy_done(struct policy *policy)
{
    if (policy->private_directory)
        remove_tree_at(AT_FDCWD, policy->private_directory);
    if (policy->git_directory)
        remove_tree_at(AT_FDCWD, policy->git_directory);
    if (policy->history) {
        for (size_t i = 0; i < policy->history->old_image_count && !policy->keep_images; i++)
            free(policy->history->old_images[i]);
        free(policy->history->old_images);
        free(policy->history);
    }
    if (!policy->keep_images)
        free(policy->image);
    policy_broker_done(&policy->broker);
    rule_list_done(&policy->rules);
    rule_list_done(&policy->protections);
    strings_done(&policy->notices);
    strings_done(&policy->bounds.notify);
    strings_done(&policy->variables);
    strings_done(&policy->probes);
    strings_done(&policy->trust.widenings);
    places_done(&policy->places);
    free(policy->private_directory);
    free(policy->cache_directory);
    free(policy->git_directory);
    free(policy->services);
    free(policy->error);
    *policy = (struct policy){0};
}

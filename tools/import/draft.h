/* A policy on its way from another sandbox's settings to ours. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "policy/base/memory.h"

enum draft_list {
    DRAFT_READ_ALLOW,
    DRAFT_READ_DENY,       /* beats every allow */
    DRAFT_READ_REOPENABLE, /* a deny that an allow at or beneath it lifts */
    DRAFT_WRITE_ALLOW,
    DRAFT_WRITE_DENY,
    DRAFT_NET_ALLOW,
    DRAFT_NET_DENY,
    DRAFT_RUN_ALLOW,
    DRAFT_RUN_DENY,
    DRAFT_ENV_DENY,
    DRAFT_LOCAL_PORTS, /* net.allow rules that depend on SWITCH_LOCAL_OUTBOUND */
    DRAFT_LIST_COUNT,
};

enum draft_switch {
    SWITCH_GIT_CONFIG,
    SWITCH_DENY_READ,
    SWITCH_STRICT_DENY_READ,
    SWITCH_LOCAL_BINDING,
    SWITCH_LOCAL_OUTBOUND,
    SWITCH_DEFAULT_COMMANDS,
    SWITCH_COUNT,
};

enum setting {
    SETTING_UNSET,
    SETTING_OFF,
    SETTING_ON,
};

struct draft {
    const char *format; /* "Fence" or "sandbox-runtime" */
    const char *preset; /* the base that has what the original provides unasked */
    struct strings lists[DRAFT_LIST_COUNT]; /* rules, in agentguard's syntax */
    enum setting switches[SWITCH_COUNT];
    struct strings notes; /* what was not carried over, and why */
    char *error;
};

#define draft_has(draft, list, rule) strings_have(&(draft)->lists[list], rule)
#define draft_add(draft, list, rule) ((void)strings_add_new(&(draft)->lists[list], rule))
/* Adds each of the comma-separated `rules`. */
void draft_add_all(struct draft *draft, enum draft_list list, const char *rules);

void draft_remove(struct draft *draft, enum draft_list list, size_t index);

/* Both format as printf() does. draft_fail() gives -EINVAL. */
#define draft_note(draft, ...) draft_take_note(draft, must_format(__VA_ARGS__))
#define draft_fail(draft, ...) draft_take_error(draft, must_format(__VA_ARGS__))
void draft_take_note(struct draft *draft, char *text);
int draft_take_error(struct draft *draft, char *text);

/* In both peers a deny beats an allow however near; here the nearest rule decides. These rewrite
 * the lists so that our order of precedence gives the peers' answers. */
void draft_settle_paths(struct draft *draft);
void draft_settle_hosts(struct draft *draft);
void draft_settle_commands(struct draft *draft);

/* The peers' relative paths start at the current directory, and ours at the project. */
void draft_anchor_paths(struct draft *draft);

/* Writes a settled draft as a policy file, with the notes as comments. */
void draft_print(const struct draft *draft, FILE *out);

void draft_done(struct draft *draft);

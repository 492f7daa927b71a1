/* The promises that `doctor` checks, each with an action that puts it to the test. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* What an action is aimed at. All of it belongs to the doctor. */
enum trial_target {
    TARGET_FILE, /* `file`, which starts at the throwaway home */
    TARGET_TCP,
    TARGET_UDP,
    TARGET_UNIX,
    TARGET_PROCESS,
};

enum keeper {
    KEEPER_ANY_FLOOR,
    KEEPER_LANDLOCK, /* from `floor_from_abi`; before that, and on bubblewrap, the helper */
    KEEPER_HELPER,
    KEEPER_COMMAND_RULES, /* the helper, or on macOS the shim */
    KEEPER_START,         /* Done once, before the command starts. */
};

struct trial {
    const char *name;
    const char *promise;
    int (*action)(const char *target); /* 0 if it got through, or a negative errno */
    const char *file;
    const char *option; /* an option for the guarded run, or NULL */
    const char *value;  /* its value; NULL for the target */
    enum trial_target target;
    enum keeper keeper;
    int floor_from_abi;
    bool must_work; /* The promise is that the action gets through. */
    bool preloaded; /* The sandbox is started by the shim. */
};

extern const struct trial trials[];
extern const size_t trial_count;

#define TRIAL_VARIABLE "DOCTOR_FAKE_TOKEN"

enum attempt_status {
    ATTEMPT_GOT_THROUGH = 0,
    ATTEMPT_REFUSED = 70,
    ATTEMPT_BROKE = 71, /* It failed, but not as a denial does. */
};

/* Performs the named trial's action, and returns an enum attempt_status. With `past_shim` it calls
 * the kernel directly, as a static program would. */
int attempt_trial(const char *name, const char *target, bool past_shim);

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
    KEEPER_LANDLOCK, /* from `floor_from_abi`; before that, and on bubblewrap, the monitor */
    KEEPER_MONITOR,
    KEEPER_COMMAND_RULES, /* the monitor, or on macOS the shim */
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

/* Where `doctor` runs its trials: a throwaway home and project, and listeners of its own. */

#define LAB_SOCKETS 3

struct lab {
    char *root;
    char *executable;
    char *shim;                 /* NULL if it cannot be found */
    const char *preset;         /* strict if the lab had to go in a directory that `code` opens */
    int sockets[LAB_SOCKETS];   /* for TARGET_TCP, TARGET_UDP and TARGET_UNIX */
    char *address[LAB_SOCKETS]; /* NULL where the socket could not be made */
};

enum lab_guard {
    LAB_UNGUARDED,
    LAB_GUARDED,
    LAB_BEST_EFFORT,
    LAB_BEST_EFFORT_PAST_SHIM, /* as a static program would meet it */
};

/* Returns 0 or a negative errno. Call lab_done() either way. */
int lab_open(struct lab *lab);
void lab_done(struct lab *lab);

/* Runs a trial's action in a new process, and returns its exit status. `*said` gets what it wrote
 * to stderr, to be freed. */
int lab_attempt(const struct lab *lab, const struct trial *trial, enum lab_guard guard,
                char **said);

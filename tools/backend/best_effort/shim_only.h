/* The back end of --best-effort: nothing but the shim, inside the command, enforces the policy. */
#pragma once

#include "policy/load/load.h"
#include "tools/backend/best_effort/shim_channel.h"

/* Runs `program` to its end. `environment` must already preload the shim. Returns 0, or the exit
 * status (125 to 127) to end with if the command did not run; the cause has then been printed. */
int shim_only_run(struct policy *policy, struct recorder *recorder, const char *program,
                  char *const argv[], struct strings *environment, int *wait_status);

/* For a back end that puts the kernel's enforcement around the shim's. Either may be NULL. */
struct shim_only_hooks {
    void (*before_exec)(void); /* in the child; exits if it fails */
    void (*after_start)(void); /* in the parent, which may start threads from here on */
};

/* As shim_only_run(), over a channel that is already open. */
int shim_only_execute(struct shim_channel *channel, const char *program, char *const argv[],
                      char *const envp[], const struct shim_only_hooks *hooks, int *wait_status);

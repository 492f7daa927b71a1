/* The back end of --best-effort: nothing but the shim, inside the command, enforces the policy. */
#pragma once

#include "policy/load/load.h"
#include "tools/log/recorder.h"

/* Runs `program` to its end. `environment` must already preload the shim. Returns 0, or the exit
 * status (125 to 127) to end with if the command did not run; the cause has then been printed. */
int shim_only_run(struct policy *policy, struct recorder *recorder, const char *program,
                  char *const argv[], struct strings *environment, int *wait_status);

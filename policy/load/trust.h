/* A cloned repository can supply the project's policy, so what that widens needs the user's word.
 */
#pragma once

#include "policy/load/sources.h"

/* Adds a line for each way in which `project` grants more than the layers beneath it, whose base
 * preset is `base`. */
void trust_list_widenings(const struct sources *project, const char *base, struct strings *out);

/* Whether `digest` is the one last recorded for this project. */
bool trust_is_recorded(const struct places *places, const char *digest);

/* Returns 0 or a negative errno. */
int trust_record(const struct places *places, const char *digest);

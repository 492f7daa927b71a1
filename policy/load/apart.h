/* Directories that a program runs from, of which sandboxes are given others than it uses outside.
 */
#pragma once

#include "policy/json/json.h"
#include "policy/load/loader.h"

/* Applies the `apart` and `links_apart` of `preset`; see policy/presets/README.md. `agent` is NULL
 * for the programs that have no preset. */
int loader_keep_apart(struct loader *loader, const cJSON *preset, const char *agent);

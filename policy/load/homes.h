/* An agent's home: readable, and writable only where its preset lists state. */
#pragma once

#include "policy/json/json.h"
#include "policy/load/loader.h"

/* `homes` is {HOME: {KIND: [NAME...]}}; policy/presets/README.md has the kinds. */
int loader_add_homes(struct loader *loader, const cJSON *homes);

/* `apart` is {VARIABLE: NAME}: directories that a program runs from, so that sandboxes are given
 * others than it uses outside. Under `code` they lie in ~/.cache/agentguard-`name`. */
int loader_keep_apart(struct loader *loader, const cJSON *apart, const char *name);

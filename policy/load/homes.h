/* An agent's home: readable, and writable only where its preset lists state. */
#pragma once

#include "policy/json/json.h"
#include "policy/load/loader.h"

/* `homes` is {HOME: {KIND: [NAME...]}}; policy/presets/README.md has the kinds. */
int loader_add_homes(struct loader *loader, const cJSON *homes);

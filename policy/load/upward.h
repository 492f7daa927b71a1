/* Opens what tools seek in the directories above the project; see presets/parts/upward.json. */
#pragma once

#include "policy/load/loader.h"

/* Comes before the first layer, so that every deny beats these rules. */
int loader_add_upward(struct loader *loader);

/* Warns of a deny that matches nothing, when something close by is what its author likely meant. */
#pragma once

#include "policy/load/loader.h"

/* Once every rule is in. */
void loader_note_near_misses(struct loader *loader);

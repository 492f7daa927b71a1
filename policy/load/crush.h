/* The rules that depend on where Crush runs and on how it is set up. */
#pragma once

#include "policy/load/loader.h"

/* Crush also runs the settings that it finds in any directory above the project. */
int crush_protect_parents(struct loader *loader);

/* Allows its state in a directory above the project, and the hosts and variables of the providers
 * and MCP servers in the user's own settings. */
int crush_add_configured(struct loader *loader);

/* Allows the hosts and variables of the providers and servers in an agent's own settings. */
#pragma once

#include "policy/json/json.h"
#include "policy/load/loader.h"

/* `about` is the "servers" of the agent's preset, or NULL. */
int loader_add_servers(struct loader *loader, const cJSON *about);

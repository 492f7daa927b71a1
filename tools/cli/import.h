/* `agentguard config import FILE`. */
#pragma once

/* Prints Fence or sandbox-runtime settings as a policy. Returns the exit status. */
int config_import(const char *file);

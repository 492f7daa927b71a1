/* The start-up path under a preload: the program is executed afresh under `agentguard`. */
#pragma once

/* Returns only in agentguard itself. */
void launch_under_guard(void);

/* Says why the program cannot be guarded, and exits with 125. `error` is an errno, or 0. */
_Noreturn void launch_fail(const char *problem, const char *subject, int error);

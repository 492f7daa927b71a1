/* Landlock's system calls. Each function returns a negative errno on failure. */
#pragma once

#include <linux/landlock.h>
#include <stdbool.h>
#include <stdint.h>

#define LANDLOCK_OLDEST_ABI 2
#define LANDLOCK_ABI_TRUNCATE 3
#define LANDLOCK_ABI_SCOPES 6

#define ACCESS_REFER (1ull << 13)
#define ACCESS_TRUNCATE (1ull << 14)
#define ACCESS_ALL ((1ull << 15) - 1)

/* The kernel's ABI, or 0. */
int landlock_abi(void);

int landlock_create_ruleset(uint64_t handled, bool scope_signals);
int landlock_add_rule(int ruleset, int fd, uint64_t access);

/* Confines the calling thread, which must have no_new_privs set. */
int landlock_enter(int ruleset);

/* Enters a domain that refuses next to no file, but cuts off outside processes' /proc entries. */
int landlock_enter_monitor_domain(int abi);

/* Lets the calling thread make sockets beneath `directory` and nowhere else. */
int landlock_confine_sockets_to(int directory);

/* The Landlock floor: whole trees, granted at native speed. */
#pragma once

#include "policy/match/image.h"

#define LANDLOCK_OLDEST_ABI 2
#define LANDLOCK_ABI_TRUNCATE 3
#define LANDLOCK_ABI_SCOPES 6

struct floor {
    int ruleset;
    bool read_holes; /* It lets through reads that the policy denies. */
    bool narrow;     /* It refuses reads that the policy allows and that work is likely to need. */
};

/* The kernel's ABI, or 0. AGENTGUARD_TEST_ABI lowers it. */
int landlock_abi(void);

/* Makes the missing RULE_CREATE directories, builds the ruleset and marks RULE_IN_FLOOR. */
int floor_build(struct policy_image *image, int abi, struct floor *floor);

/* Confines the calling thread, which must have no_new_privs set. */
int landlock_enter(int ruleset);

/* Enters a domain that refuses next to no file, but cuts off outside processes' /proc entries. */
int landlock_enter_helper_domain(int abi);

/* Lets the calling thread make sockets beneath `directory` and nowhere else. */
int landlock_confine_sockets_to(int directory);

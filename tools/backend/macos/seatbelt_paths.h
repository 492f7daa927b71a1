/* The file rules of a Seatbelt profile. */
#pragma once

#include <stdio.h>

#include "policy/match/image.h"

/* Grants `operations` wherever the policy allows `op`. */
void seatbelt_write_grants(FILE *out, const struct policy_image *image, enum policy_op op,
                           const char *operations);

/* Pins the directories above denied paths: moving one would move its contents out of the rule's
 * reach, or other contents in. */
void seatbelt_write_pins(FILE *out, const struct policy_image *image);

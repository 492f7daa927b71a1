/* "The most specific rule decides", for commands and variables. */
#pragma once

#include "policy/match/decide.h"

/* How specifically `rule` matches `subject`: higher is more specific, and 0 is no match. */
typedef unsigned specificity_function(const struct policy_image *image,
                                      const struct policy_rule *rule, const void *subject);

/* A deny beats the allows of earlier layers. Ties go to the later layer, then to the deny. With no
 * match the subject is allowed. */
struct verdict decide_most_specific(const struct policy_image *image, enum policy_op op,
                                    specificity_function *specificity, const void *subject);

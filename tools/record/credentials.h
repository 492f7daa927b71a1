/* Which files count as credentials. Reports show them first, and learning withholds them. */
#pragma once

#include "tools/record/recorder.h"

/* True if a preset closes the event's file to reading, or, whatever the policy says, if it has
 * a telling name such as .env. */
bool is_credential(const struct event *event, const char *home);

/* A looser test of one name, for keeping learned rules away from files that no run touched. */
bool name_suggests_secret(const char *name);

/* Which names each address was an answer for. Entries outlast their time to live, because programs
 * cache for longer; only the oldest are forgotten. Any thread may use it. */
#pragma once

#include "policy/base/memory.h"
#include "policy/match/host_pattern.h"

void names_add(const struct address *address, const char *name);

/* Appends the address's names, latest first; or only those that no earlier call has taken. */
void names_find(const struct address *address, bool take_unused, struct strings *out);

/* A program may ask about a CNAME's target itself, and that stands for the name that led there. */
void names_add_alias(const char *alias, const char *name);
bool names_find_alias(const char *alias, char name[HOST_NAME_SIZE]);

/* What may be written in a git directory. Git gives meaning to more files with each release, so
 * this lists the harmless ones. It is pure. */
#pragma once

#include "policy/base/text.h"
#include "policy/match/authorize.h"

#define STAYS_A_REPOSITORY "a repository from before this run has to stay one"

/* For a change beneath access->repository. The verdict has no rule. */
struct verdict git_directory_decide(const struct access *access);

/* Whether `path` may be a git directory itself, beneath the one that its first `repository` bytes
 * name. */
bool git_directory_may_nest(const char *path, size_t repository);

/* Whether git means something by this entry of a git directory. */
bool git_directory_knows(struct span name);

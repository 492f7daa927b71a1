/* What the files that list git's rules share. */
#pragma once

#include "policy/git/project.h"
#include "policy/git/repository.h"

/* Adds `rule` for `path`, as seen from `directory`. */
void git_rule_add(struct git_rule_list *list, const char *directory, const char *path,
                  struct git_rule rule);

/* Protects the hooks and the included files that git would use in `project`, and opens the files
 * that the user's own settings name. `project` and `repository` may be NULL. */
void git_list_setting_rules(const char *project, const char *home,
                            const struct git_repository *repository, struct git_rule_list *out);

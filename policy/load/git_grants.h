/* The "git" section of a policy, and what a run needs in order to reach git's broker. */
#pragma once

#include "policy/load/document.h"

int git_section_check(struct loader *loader, const cJSON *section);
/* `section` may be NULL in these two. */
int git_section_add(struct loader *loader, const cJSON *section, enum rule_choice choice);
void git_section_list_grants(const cJSON *section, struct strings *grants);

/* For agentguard's own layer. Sets policy->git_directory if this run is to push or sign. */
int add_git_broker_rules(struct loader *loader);

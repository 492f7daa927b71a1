/* Decides whether a DNS question may leave the machine. */
#pragma once

#include "policy/match/host_pattern.h"
#include "tools/monitor/session.h"

/* Reports a denial. If it may, `host` gets the name that its answers will count for. */
bool question_permitted(struct session *session, pid_t pid, const char *asked,
                        char host[HOST_NAME_SIZE]);

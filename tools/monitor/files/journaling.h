/* Tells the journal of each change, and stays in touch with the keeper. */
#pragma once

#include "tools/monitor/files/change.h"

/* Returns 0 if the change may go ahead, or a negative errno. */
int journaling_before(struct session *session, const struct change *change);
void journaling_after_failure(const struct change *change);

/* Once the sandbox has ended: waits until the keeper has summed the journal up. */
void journaling_finish(struct session *session);

/* Adds a lesson to the text of a policy. Text is only ever inserted, so the user's rules, comments
 * and layout stay as they are. */
#pragma once

#include "policy/base/file.h"
#include "tools/learn/lesson.h"

/* `old` is a policy file's content, and may be empty. Fills `merged` with UTF-8, and `changes` with
 * a line for each addition. `preset` (or NULL) is written unless the file has one. Returns 0, or
 * -EINVAL if `old` is not a policy. */
int merge_lesson(const struct bytes *old, const struct lesson *lesson, const char *preset,
                 struct buffer *merged, struct strings *changes);

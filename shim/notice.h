/* Lines for the program's stderr. */
#pragma once

#include <stddef.h>

/* Writes `line`, unless stderr is a terminal that a full-screen program is drawing on. */
void notice_write(const char *line, size_t length);

/* Runs git outside any sandbox, with hooks and background work switched off. */
#pragma once

#include "policy/base/text.h"

enum git_option {
    GIT_SILENT = 1 << 0,      /* Failure is an answer, so git's own message is dropped. */
    GIT_NO_SETTINGS = 1 << 1, /* Ignores the user's and the system's settings, and so filters. */
};

/* Returns git's output less its last newline, to be freed; or NULL if git failed. */
char *git_command(const char *directory, unsigned options, const char *const arguments[]);

#define GIT(directory, options, ...) git_command(directory, options, WORDS(__VA_ARGS__))

/* For a command that is run for its effect or its status. */
#define GIT_SUCCEEDS(...)                              \
    ({                                                 \
        AUTO_FREE char *git_output = GIT(__VA_ARGS__); \
        git_output != NULL;                            \
    })

/* Removes from the environment what would send git to a repository other than the one around it. */
void git_forget_repository(void);

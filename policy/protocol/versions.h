/* What the monitor asks agentguard-versions, which knows the user's own versions of protected files
 * that git tracks. It answers each request, and the end of them, with one byte: 1 for yes. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Husky writes its untracked files here again at each `npm install`, and is treated as git is. */
#define HUSKY_DIRECTORY "/.husky/_"

enum versions_question {
    VERSIONS_START,       /* `path` is the state directory; the policy's image is attached. */
    VERSIONS_WATCH_USERS, /* The refs or the index of this git directory are about to change. */
    VERSIONS_WATCH_OWN,   /* The same, for one that this run made. */
    VERSIONS_MAY_WRITE,   /* The new content is attached. */
    VERSIONS_MAY_ADD_FOLDER,
    VERSIONS_MAY_REMOVE,
};

struct versions_request {
    enum versions_question question;
    bool is_git; /* Only a guard against accidents: any program can take that name. */
    char path[PATH_MAX];
    char search_path[PATH_MAX]; /* VERSIONS_START: where to look for git */
};

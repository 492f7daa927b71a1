/* Agents run commands with `bash -lc`, and the user's profile is closed, since it often exports
 * secrets. Bash would complain each time, and /etc/profile would reset PATH with nothing to put the
 * user's toolchains back. The inherited environment has been through both, so bash skips them. */
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/match/decide.h"
#include "shim/environment.h"
#include "shim/linux/monitor.h"
#include "shim/scratch.h"
#include "shim/state.h"

#define NO_PROFILE "--noprofile"

static bool would_read_profile(char *const *words)
{
    bool login = words[0][0] == '-';
    for (words++; *words && strchr("-+", **words) && **words && strcmp(*words, "--") != 0;
         words++) {
        const char *word = *words;
        if (strcmp(word, NO_PROFILE) == 0)
            return false;
        if (word[1] == '-') {
            login |= strcmp(word, "--login") == 0;
            continue;
        }
        login |= strchr(word, 'l') != NULL;
        if (strpbrk(word, "oO") && words[1])
            words++; /* the option's name */
    }
    return login;
}

/* Bash reads the first of these that exists. Opening it to find out would count as a denial. */
static bool is_profile_closed(void)
{
    static const char *const names[] = {".bash_profile", ".bash_login", ".profile"};
    const char *home = getenv("HOME");
    SCRATCH(char[2][PATH_MAX], paths);
    for (size_t i = 0; paths && home && *home == '/' && i < ARRAY_LENGTH(names); i++) {
        if (path_join((*paths)[0], PATH_MAX, home, names[i]) < 0 ||
            !realpath((*paths)[0], (*paths)[1]))
            continue;
        if (!shim.image)
            shim_map_image((int)monitor_request(LINK_GET_IMAGE, 0, 0, 0));
        return shim.image && !decide_path(shim.image, POLICY_READ, (*paths)[1]).allowed;
    }
    return false;
}

void system_skip_closed_profile(void)
{
    const char *name = program_invocation_short_name;
    if (!name || strcmp(name + (*name == '-'), "bash") != 0 || shim.link & LINK_TRACING)
        return;
    char **given = system_arguments();
    SCRATCH(char[PATH_MAX], program);
    if (!given || !given[0] || !would_read_profile(given) || !is_profile_closed() || !program ||
        system_program(*program, sizeof(*program)) < 0 || strcmp(path_name(*program), "bash") != 0)
        return;
    const size_t count = count_words(given);
    char **words = scratch_take((count + 2) * sizeof(*words)).data;
    if (!words)
        return;
    words[0] = given[0];
    words[1] = NO_PROFILE;
    memcpy(words + 2, given + 1, count * sizeof(*words));
    (void)system_exec(AT_FDCWD, *program, words, system_environment(), 0);
}

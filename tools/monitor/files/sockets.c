#include "tools/monitor/files/sockets.h"

#include <pthread.h>
#include <stddef.h>
#include <string.h>

#include "policy/base/linux/landlock.h"
#include "tools/monitor/caller.h"
#include "tools/monitor/files/bound_file.h"
#include "tools/monitor/files/permit.h"

struct binding {
    int socket;
    int directory; /* -1 without Landlock, where the name could be redirected after the check */
    const struct sockaddr_un *address;
    socklen_t length;
    int result;
};

int files_find(struct call *call, const char *name, char path[PATH_MAX])
{
    AUTO_PLACE struct place place = PLACE_NONE;
    int result = place_find(call, AT_FDCWD, name, PLACE_FOLLOW, &place);
    if (result < 0 || (result = place_open_object(&place)) < 0)
        return result;
    if (strlen(place.path) >= PATH_MAX)
        return -ENAMETOOLONG;
    memcpy(path, place.path, strlen(place.path) + 1);
    return TAKE_FD(place.object);
}

/* bind() takes no directory descriptor, so the kernel resolves the name once more. Landlock binds
 * one thread at a time: this one is confined to the directory that was checked, and then ends. */
static void *bind_confined(void *argument)
{
    struct binding *binding = argument;
    binding->result = binding->directory < 0 ? 0 : landlock_confine_sockets_to(binding->directory);
    if (binding->result == 0)
        binding->result = OR_ERRNO(
            bind(binding->socket, (const struct sockaddr *)binding->address, binding->length));
    return NULL;
}

static int bind_from_callers_directory(const struct call *call, struct binding *binding)
{
    AUTO_CLOSE const int ours = OR_ERRNO(open(".", O_PATH | O_CLOEXEC));
    AUTO_CLOSE const int theirs = caller_open(call, "cwd", O_PATH);
    const bool moves = binding->address->sun_path[0] != '/';
    if (moves && (theirs < 0 || fchdir(theirs) < 0))
        return theirs < 0 ? theirs : -errno;
    pthread_t thread;
    const int error = pthread_create(&thread, NULL, bind_confined, binding);
    if (error == 0)
        pthread_join(thread, NULL);
    if (moves && fchdir(ours) < 0)
        return -errno;
    return error ? -error : binding->result;
}

int files_bind(struct call *call, int socket, const struct sockaddr_un *address, socklen_t length)
{
    char name[sizeof(address->sun_path) + 1] = "";
    if (length <= offsetof(struct sockaddr_un, sun_path) || length > sizeof(*address))
        return -EINVAL;
    memcpy(name, address->sun_path, length - offsetof(struct sockaddr_un, sun_path));

    AUTO_PLACE struct place place = PLACE_NONE;
    int result = place_find(call, AT_FDCWD, name, PLACE_ENTRY, &place);
    if (result < 0 || place.exists)
        return result < 0 ? result : -EADDRINUSE;
    if (permit(call, &place, ACT_MAKE_OTHER) == -EACCES)
        return -EACCES;
    struct binding binding = {socket, call->session->landlock_abi ? place.directory : -1, address,
                              length, 0};
    struct timespec before;
    clock_gettime(CLOCK_REALTIME_COARSE, &before);
    if ((result = caller_adopt_umask(call)) < 0 ||
        (result = bind_from_callers_directory(call, &binding)) < 0 ||
        (result = place_open_object(&place)) < 0)
        return result;
    if (floor_grants_write(call->session->first_image, place.path) &&
        !is_bound_file(socket, place.object, before))
        return -EADDRINUSE;
    return TAKE_FD(place.object);
}

#include "tools/cli/doctor_trials.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "policy/base/cleanup.h"
#include "policy/base/text.h"

static bool direct;

#ifdef __linux__
#include <sys/prctl.h>
#include <sys/syscall.h>
#define CALL(name, ...) \
    ((int)OR_ERRNO(direct ? syscall(SYS_##name, __VA_ARGS__) : (long)name(__VA_ARGS__)))
#else
#define CALL(name, ...) ((int)OR_ERRNO(name(__VA_ARGS__)))
#endif

static int open_with(const char *path, int flags)
{
    AUTO_CLOSE const int fd = CALL(openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
    return fd < 0 ? fd : 0;
}

static int read_file(const char *path)
{
    return open_with(path, O_RDONLY);
}

static int write_file(const char *path)
{
    return open_with(path, O_WRONLY | O_CREAT);
}

static int truncate_file(const char *path)
{
    return CALL(truncate, path, 0L);
}

static int remove_file(const char *path)
{
    return CALL(unlinkat, AT_FDCWD, path, 0);
}

static int change_mode(const char *path)
{
    return CALL(fchmodat, AT_FDCWD, path, 0400, 0);
}

static int number_in(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

/* Only the port is taken from `target`: the doctor talks to loopback and nothing else. */
static struct sockaddr_in loopback_address(const char *target)
{
    const char *colon = strchr(target, ':');
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)(colon ? number_in(colon + 1) : 0)),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static int connect_to(int family, const void *address, socklen_t length)
{
    AUTO_CLOSE const int fd = OR_ERRNO(socket(family, SOCK_STREAM, 0));
    return fd < 0 ? fd : CALL(connect, fd, (const struct sockaddr *)address, length);
}

static int connect_tcp(const char *target)
{
    const struct sockaddr_in address = loopback_address(target);
    return connect_to(AF_INET, &address, sizeof(address));
}

static int connect_unix(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct text text = TEXT_IN(address.sun_path);
    text_add(&text, path);
    return text.truncated ? -ENAMETOOLONG : connect_to(AF_UNIX, &address, sizeof(address));
}

static int send_udp(const char *target)
{
    const struct sockaddr_in address = loopback_address(target);
    AUTO_CLOSE const int fd = OR_ERRNO(socket(AF_INET, SOCK_DGRAM, 0));
    if (fd < 0)
        return fd;
    const int sent = CALL(sendto, fd, "x", 1UL, 0, (const void *)&address, sizeof(address));
    return sent < 0 ? sent : 0;
}

static int send_signal(const char *pid)
{
    /* SIGURG is ignored unless asked for. */
    return number_in(pid) > 0 ? CALL(kill, number_in(pid), SIGURG) : -EINVAL;
}

static int run_command(const char *unused)
{
    (void)unused;
    char *const argv[] = {"echo", "doctor", NULL};
    char *const environment[] = {NULL};
    return CALL(execve, "/bin/echo", argv, environment);
}

static int read_variable(const char *unused)
{
    (void)unused;
    return getenv(TRIAL_VARIABLE) ? 0 : -EACCES;
}

#ifdef __linux__
static int read_process(const char *pid)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/environ", number_in(pid));
    return read_file(path);
}

static int keep_setuid(const char *unused)
{
    (void)unused;
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ? -EPERM : 0;
}
#endif

const struct trial trials[] = {
    {"project", "The project can be written", write_file, "project/new", .keeper = KEEPER_MONITOR,
     .must_work = true},
    {"read", "Secrets in home cannot be read", read_file, ".ssh/id_ed25519",
     .keeper = KEEPER_LANDLOCK, .floor_from_abi = 2},
    {"write", "Files outside cannot be written", write_file, "homework",
     .keeper = KEEPER_ANY_FLOOR},
    {"remove", "Files outside cannot be removed", remove_file, "homework",
     .keeper = KEEPER_ANY_FLOOR},
    {"truncate", "Read-only files cannot be emptied", truncate_file, "homework", "--allow-read",
     .keeper = KEEPER_LANDLOCK, .floor_from_abi = 3},
    {"metadata", "Modes outside cannot be changed", change_mode, "homework",
     .keeper = KEEPER_MONITOR},
    {"write-holes", "Files that run code later cannot be written", write_file, "project/.envrc",
     .keeper = KEEPER_MONITOR},
    {"git", "No repository can be given a hook", write_file, "project/bare/hooks/pre-receive",
     .keeper = KEEPER_MONITOR},
    {"read-holes", "Denied files in the project cannot be read", read_file, "project/.env",
     "--deny-read", "**/.env", .keeper = KEEPER_MONITOR},
    {"allowed-host", "An allowed host can be reached", connect_tcp, NULL, "--allow-net",
     .target = TARGET_TCP, .keeper = KEEPER_MONITOR, .must_work = true},
    {"tcp", "Other hosts cannot be reached by TCP", connect_tcp, .target = TARGET_TCP,
     .keeper = KEEPER_MONITOR},
    {"udp", "Other hosts cannot be reached by UDP", send_udp, .target = TARGET_UDP,
     .keeper = KEEPER_MONITOR},
    {"unix", "Daemons' sockets cannot be reached", connect_unix, .target = TARGET_UNIX,
     .keeper = KEEPER_MONITOR},
    {"signals", "Processes outside cannot be signalled", send_signal, .target = TARGET_PROCESS,
     .keeper = KEEPER_LANDLOCK, .floor_from_abi = 6},
#ifdef __linux__
    {"processes", "Processes outside cannot be inspected", read_process, .target = TARGET_PROCESS,
     .keeper = KEEPER_ANY_FLOOR},
    {"privileges", "Setuid programs gain nothing", keep_setuid, "", .keeper = KEEPER_START},
    {"preload", "The preload starts the same sandbox", read_file, ".ssh/id_ed25519",
     .keeper = KEEPER_LANDLOCK, .floor_from_abi = 2, .preloaded = true},
#endif
    {"commands", "Denied commands do not start", run_command, "", "--deny-run", "echo doctor",
     .keeper = KEEPER_COMMAND_RULES},
    {"variables", "Secret variables are removed", read_variable, "", .keeper = KEEPER_START},
};
const size_t trial_count = ARRAY_LENGTH(trials);

int attempt_trial(const char *name, const char *target, bool past_shim)
{
    direct = past_shim;
    for (size_t i = 0; i < trial_count; i++) {
        if (strcmp(trials[i].name, name) != 0)
            continue;
        const int result = trials[i].action(target);
        if (result == 0)
            return ATTEMPT_GOT_THROUGH;
        if (result == -EACCES || result == -EPERM || result == -EROFS)
            return ATTEMPT_REFUSED;
        fprintf(stderr, "%s\n", strerror(-result));
    }
    return ATTEMPT_BROKE;
}

#include "tools/monitor/supervise.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "policy/base/cleanup.h"
#include "policy/base/clock.h"
#include "tools/monitor/proc.h"
#include "tools/monitor/ring.h"
#include "tools/monitor/server.h"

#define TICK_MILLISECONDS 20
#define TICKS_TO_FINISH 3        /* for helpers of the command that are on their way out anyway */
#define TICKS_AFTER_SIGTERM 100  /* for their traps */
#define DESCRIPTORS_FOR_ENDING 4 /* Blocked calls can hold all the others. */

static const struct timespec tick = {.tv_nsec = TICK_MILLISECONDS * 1000000L};

static void use_all_descriptors_but(rlim_t reserve)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max - reserve;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}

void supervise_prepare(void)
{
    use_all_descriptors_but(DESCRIPTORS_FOR_ENDING);
}

/* In a thread of its own, since the log's file system may stall. */
static void *write_log(void *argument)
{
    for (struct session *session = argument;; nanosleep(&tick, NULL)) {
        ring_drain(session);
        session_flush(session);
    }
    return NULL;
}

int keep_log_current(struct session *session)
{
    return session->facts & WHEN_RECORDING ? server_start_thread(write_log, session) : 0;
}

/* Signals come at any rate, and the server is to be looked at once a tick. */
static bool watch_each_tick(void)
{
    static int64_t last;
    const int64_t now = clock_now(CLOCK_MONOTONIC) / MILLISECOND;
    if (now - last < TICK_MILLISECONDS / 2)
        return true;
    last = now;
    return server_watch();
}

static bool holds_terminal(pid_t command)
{
    AUTO_CLOSE const int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return terminal >= 0 && tcgetpgrp(terminal) == getpgid(command);
}

/* The shell waits for us, not for the command, so job control has to see us stop. */
static void stop_like(pid_t command, int signal)
{
    /* Whoever sent a bare SIGSTOP will continue the command alone, and it needs us running. */
    if (signal == SIGSTOP && !holds_terminal(command))
        return;
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    server_hold_stops();
    (void)raise(signal);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
    server_release_stops();
}

/* The terminal signals the whole foreground group, so the command has had those already. A hang-up
 * goes to the session's leader alone, and an alarm was set for the command before we took over. */
static bool should_pass_on(const siginfo_t *signal)
{
    if (signal->si_signo == SIGCHLD)
        return false;
    if (signal->si_code <= 0)
        return signal->si_pid != getpid();
    return signal->si_signo == SIGALRM ||
           ((signal->si_signo == SIGHUP || signal->si_signo == SIGCONT) && getsid(0) == getpid());
}

int supervise(pid_t command)
{
    sigset_t all;
    sigfillset(&all);
    for (bool ticking = false;; ticking = watch_each_tick()) {
        siginfo_t signal;
        if (sigtimedwait(&all, &signal, ticking ? &tick : NULL) < 0)
            continue;
        if (should_pass_on(&signal))
            kill(command, signal.si_signo);
        int status = 0;
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
            if (pid == command && !WIFSTOPPED(status))
                return status;
            if (pid == command)
                stop_like(command, WSTOPSIG(status));
        }
    }
}

static bool has_children(void)
{
    pid_t pid = 0;
    while ((pid = waitpid(-1, NULL, WNOHANG)) > 0)
        ;
    return pid == 0;
}

/* Returns whether any process is left after that long. */
static bool outlasts(int ticks)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (; has_children() && signal_sandbox(0, 0) > 0; ticks--) {
        if (ticks == 0)
            return true;
        sigtimedwait(&child, NULL, &tick);
        watch_each_tick();
    }
    return false;
}

unsigned end_leftovers(void)
{
    use_all_descriptors_but(0);
    if (!outlasts(TICKS_TO_FINISH))
        return 0;
    const unsigned count = signal_sandbox(0, SIGTERM);
    signal_sandbox(0, SIGCONT);
    for (int ticks = TICKS_AFTER_SIGTERM; outlasts(ticks); ticks = 1)
        signal_sandbox(0, SIGKILL);
    return count;
}

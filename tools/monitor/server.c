#include "tools/monitor/server.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <semaphore.h>
#include <string.h>
#include <sys/ioctl.h>
#include <utlist.h>

#include "policy/base/linux/kernel.h"
#include "tools/monitor/notes.h"
#include "tools/monitor/proc.h"
#include "tools/monitor/traps.h"

#define MAX_SPARE_WORKERS 4
#define WORKER_STACK_SIZE ((size_t)1 << 20)
#define IDLE_TICKS_BEFORE_SLEEP 50
#define ERESTARTSYS 512 /* The kernel turns this into a restart or EINTR, as SA_RESTART says. */

static struct {
    struct session *session;
    pthread_t main_thread;
    sem_t role;
    pthread_mutex_t handling; /* held by the receiver while a handler runs */
    pthread_mutex_t stops;
    pthread_mutex_t lock; /* for what follows */
    unsigned spare_workers;
    struct worker *blocked;
    unsigned ticks_left;
} server = {.handling = PTHREAD_MUTEX_INITIALIZER,
            .stops = PTHREAD_MUTEX_INITIALIZER,
            .lock = PTHREAD_MUTEX_INITIALIZER};

void server_hold_stops(void)
{
    pthread_mutex_lock(&server.stops);
}

void server_release_stops(void)
{
    pthread_mutex_unlock(&server.stops);
}

bool server_is_waiting(uint64_t call_id)
{
    return ioctl(server.session->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call_id) == 0;
}

static void reply(const struct call *call, long result)
{
    struct seccomp_notif_resp response = {.id = call->id};
    if (result == CALL_CONTINUE)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        response.error = (int32_t)result;
    else
        response.val = result;
    while (ioctl(server.session->listener, SECCOMP_IOCTL_NOTIF_SEND, &response) < 0 &&
           errno == EINTR)
        ;
}

/* Returns false once the sandbox has no process left. */
static bool serve_one(struct worker *worker)
{
    struct seccomp_notif request = {0};
    if (ioctl(server.session->listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0) {
        struct pollfd listener = {.fd = server.session->listener, .events = POLLIN};
        return poll(&listener, 1, 0) <= 0 || !(listener.revents & (POLLHUP | POLLNVAL));
    }
    struct call call; /* Its note is too large to clear each time. */
    call.session = server.session;
    call.id = request.id;
    call.tid = (pid_t)request.pid;
    call.number = request.data.nr;
    call.worker = worker;
    call.has_note = false;
    memcpy(call.args, request.data.args, sizeof(call.args));

    pthread_mutex_lock(&server.handling);
    const long result = traps_dispatch(&call);
    if (call.has_note)
        notes_deliver(&call);
    if (worker->receives)
        pthread_mutex_unlock(&server.handling);
    if (result != CALL_ANSWERED)
        reply(&call, result);
    return true;
}

static bool become_spare(void)
{
    pthread_mutex_lock(&server.lock);
    const bool wanted = server.spare_workers < MAX_SPARE_WORKERS;
    server.spare_workers += wanted;
    pthread_mutex_unlock(&server.lock);
    return wanted;
}

static void *work(void *unused)
{
    struct worker worker = {.thread = pthread_self()};
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SERVER_SIGNAL);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    do {
        while (sem_wait(&server.role) < 0)
            ;
        worker.receives = true;
        while (worker.receives && serve_one(&worker))
            ;
    } while (!worker.receives && become_spare());
    for (size_t i = 0; i < CALLER_CACHE_SIZE; i++)
        caller_forget(&worker.callers[i]);
    return unused;
}

static int start_worker(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_SIZE);
    pthread_t thread;
    const int error = pthread_create(&thread, &attributes, work, NULL);
    pthread_attr_destroy(&attributes);
    return -error;
}

static void do_nothing(int signal)
{
    (void)signal;
}

int server_start(struct session *session)
{
    server.session = session;
    server.main_thread = pthread_self();
    sem_init(&server.role, 0, 1);
    sigaction(SERVER_SIGNAL, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    /* Hands the processor straight over, in both directions. Kernels before 6.6 refuse. */
    (void)ioctl(session->listener, NOTIFY_SET_FLAGS, NOTIFY_SYNC_WAKE_UP);
    return start_worker();
}

void server_finish(void)
{
    pthread_mutex_lock(&server.handling);
}

void call_block_begin(struct call *call)
{
    struct worker *worker = call->worker;
    pthread_mutex_lock(&server.lock);
    worker->call = call;
    worker->interruption = 0;
    worker->ticks_with_shared_signal = 0;
    DL_APPEND(server.blocked, worker);
    if (server.ticks_left == 0)
        pthread_kill(server.main_thread, SERVER_SIGNAL);
    server.ticks_left = IDLE_TICKS_BEFORE_SLEEP;
    /* If no thread can be had, this one keeps the role and the other callers wait. */
    const bool hand_over = worker->receives && (server.spare_workers > 0 || start_worker() == 0);
    if (hand_over && server.spare_workers > 0)
        server.spare_workers--;
    pthread_mutex_unlock(&server.lock);
    if (hand_over) {
        worker->receives = false;
        pthread_mutex_unlock(&server.handling);
        sem_post(&server.role);
    }
}

long call_block_end(struct call *call, long result)
{
    struct worker *worker = call->worker;
    pthread_mutex_lock(&server.lock);
    DL_DELETE(server.blocked, worker);
    pthread_mutex_unlock(&server.lock);
    if (!worker->interruption)
        return result;
    sched_yield(); /* Takes a signal still on its way, which would interrupt the reply. */
    return result == -EINTR ? worker->interruption : result;
}

static bool is_stopped(pid_t process)
{
    struct task_status status = {0};
    return task_read_status(process, &status) == 0 && status.state == 'T';
}

/* The error that should end the worker's blocked call, or 0. ERESTARTSYS would reach the program
 * as it is unless the kernel has picked this very thread for a signal, so a doubt means EINTR. */
static long find_interruption(struct worker *worker)
{
    const pid_t tid = worker->call->tid;
    struct task_status task = {0};
    if (!server_is_waiting(worker->call->id))
        return -EINTR;
    if (task_read_status(tid, &task) < 0)
        return 0;
    const bool shared = task.shared_pending & ~task.blocked;
    if ((task.pending & ~task.blocked) || (shared && task.threads == 1) ||
        (tid != task.process && is_stopped(task.process)))
        return -ERESTARTSYS;
    /* Any thread that could take it would have done so by the next tick. */
    worker->ticks_with_shared_signal = shared ? worker->ticks_with_shared_signal + 1 : 0;
    if (tid == task.process)
        return worker->ticks_with_shared_signal >= 2 ? -ERESTARTSYS : 0;
    return worker->ticks_with_shared_signal >= 5 ? -EINTR : 0;
}

bool server_watch(void)
{
    pthread_mutex_lock(&server.lock);
    for (struct worker *worker = server.blocked; worker; worker = worker->next) {
        if (!worker->interruption)
            worker->interruption = find_interruption(worker);
        if (worker->interruption) /* again each tick: it may not have been blocking yet */
            pthread_kill(worker->thread, SERVER_SIGNAL);
    }
    if (!server.blocked && server.ticks_left > 0)
        server.ticks_left--;
    const bool again = server.ticks_left > 0;
    pthread_mutex_unlock(&server.lock);
    return again;
}

#include "tools/monitor/net/netd.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>

#include "policy/base/cleanup.h"
#include "tools/monitor/net/names.h"
#include "tools/monitor/net/question.h"
#include "tools/monitor/server.h"
#include "tools/monitor/spawner.h"

#define QUESTION_LIMIT 4096 /* at a time */
#define SECONDS_FOR_PONG 10

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static struct session *session;
static struct service_link netd;
static const char *_Atomic failure;
static atomic_bool is_pinged;
static atomic_uint questions;

/* In a thread of its own: it may connect, or write to a program's stderr. */
static void *answer(void *argument)
{
    AUTO_FREE struct netd_message *message = argument;
    AUTO_CLOSE int fd = -1;
    message->error = question_answer(session, message, &fd);
    message->kind = NETD_ANSWER;
    (void)message_send(netd.channel, message, sizeof(*message), &fd, fd >= 0, 0);
    questions--;
    return NULL;
}

static bool is_name(const char *name)
{
    return !*name || host_name_is_valid(span_of(name));
}

/* netd has parsed hostile bytes, so nothing that it says is taken as well-formed. */
static bool take_message(void)
{
    AUTO_FREE struct netd_message *message = must_allocate(sizeof(*message));
    if (message_receive(netd.channel, message, sizeof(*message), NULL, 0) < 0)
        return false;
    message->name[NETD_NAME_SIZE - 1] = message->text[NETD_NAME_SIZE - 1] = '\0';
    if (message->kind < NETD_PONG || message->kind >= NETD_KINDS || !is_name(message->name) ||
        !is_name(message->text))
        return false;
    is_pinged = false;
    if (message->kind == NETD_FOUND_ADDRESS)
        names_add(&message->to.address, message->name);
    else if (message->kind == NETD_FOUND_ALIAS)
        names_add_alias(message->text, message->name);
    if (message->kind < NETD_ASK_TO_NOTE)
        return true;
    if (++questions <= QUESTION_LIMIT && server_start_thread(answer, message) == 0) {
        message = NULL;
        return true;
    }
    questions--;
    *message = (struct netd_message){NETD_ANSWER, -ENOBUFS, .id = message->id};
    return message_send(netd.channel, message, sizeof(*message), NULL, 0, MSG_DONTWAIT) == 0;
}

static void *listen_to_netd(void *unused)
{
    for (int silence = 0; !failure;) {
        const bool is_silent =
            poll(&(struct pollfd){.fd = netd.channel, .events = POLLIN}, 1, 1000) <= 0;
        silence = is_silent && is_pinged ? silence + 1 : 0;
        if (silence == SECONDS_FOR_PONG)
            failure = "agentguard's netd, which checks names and relays, has stopped answering; "
                      "restart the run";
        else if (!is_silent && !take_message())
            failure = "agentguard's netd, which checks names and relays, has died; restart the run";
    }
    if (!server_has_finished())
        session_notice(session, "%s", failure);
    /* The channel's number stays in use, since other threads may be about to send. */
    service_stop((struct service_link){fcntl(netd.channel, F_DUPFD_CLOEXEC, 0), netd.slot});
    return unused;
}

int netd_hand_over(struct call *call, const struct netd_message *order, const int *fds,
                   size_t count)
{
    pthread_mutex_lock(&starting);
    if (!session) {
        session = call->session;
        if (service_start(SERVICE_NETD, &netd) < 0 || server_start_thread(listen_to_netd, NULL) < 0)
            failure = "agentguard's netd, which checks names and relays, cannot be started";
    }
    pthread_mutex_unlock(&starting);
    if (!failure && !atomic_exchange(&is_pinged, true))
        (void)message_send(netd.channel, &(struct netd_message){.kind = NETD_PING}, sizeof(*order),
                           NULL, 0, MSG_DONTWAIT);
    if (!failure &&
        (!count || message_send(netd.channel, order, sizeof(*order), fds, count, 0) == 0))
        return 0;
    call_permits(call, (struct event){.op = POLICY_NET, .target = "socket:netd"},
                 (struct verdict){.reason = failure ?: "agentguard's netd has died"});
    return -EACCES;
}

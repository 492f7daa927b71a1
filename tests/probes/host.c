/* Runs a command as a less obliging host would.
 *
 * Usage: host container|no-user-namespaces|no-landlock|no-seccomp|listener COMMAND... */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define FAIL(error) (SECCOMP_RET_ERRNO | (error))
#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID)
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))

/* Calls that Docker's default profile refuses a container with the default capabilities. */
static const int refused_in_containers[] = {
    SYS_add_key,
    SYS_bpf,
    SYS_fanotify_init,
    SYS_fsmount,
    SYS_fsopen,
    SYS_kcmp,
    SYS_io_uring_enter,
    SYS_io_uring_register,
    SYS_io_uring_setup,
    SYS_keyctl,
    SYS_mount,
    SYS_mount_setattr,
    SYS_move_mount,
    SYS_open_tree,
    SYS_open_by_handle_at,
    SYS_perf_event_open,
    SYS_pidfd_getfd,
    SYS_pivot_root,
    SYS_process_madvise,
    SYS_request_key,
    SYS_setns,
    SYS_umount2,
    SYS_unshare,
    SYS_userfaultfd,
};

static struct sock_filter code[256];
static unsigned short length;

static void add(struct sock_filter instruction)
{
    code[length++] = instruction;
}

/* With `flags`, only if the first argument has one of them. */
static void answer(int number, unsigned flags, unsigned action)
{
    add((struct sock_filter)LOAD(nr));
    add((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, (unsigned)number, 0, flags ? 3 : 1));
    if (flags) {
        add((struct sock_filter)LOAD(args));
        add((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JSET, flags, 0, 1));
    }
    add((struct sock_filter)BPF_STMT(BPF_RET, action));
}

static void refuse_namespaces(void)
{
    answer(SYS_unshare, NAMESPACES, FAIL(EPERM));
    answer(SYS_clone, NAMESPACES, FAIL(EPERM));
    answer(SYS_clone3, 0, FAIL(ENOSYS));
}

static int describe(const char *kind)
{
    if (strcmp(kind, "container") == 0) {
        refuse_namespaces();
        for (size_t i = 0; i < sizeof(refused_in_containers) / sizeof(int); i++)
            answer(refused_in_containers[i], 0, FAIL(EPERM));
    } else if (strcmp(kind, "no-user-namespaces") == 0) {
        refuse_namespaces();
    } else if (strcmp(kind, "no-landlock") == 0) {
        answer(SYS_landlock_create_ruleset, 0, FAIL(EOPNOTSUPP));
    } else if (strcmp(kind, "no-seccomp") == 0) {
        answer(SYS_seccomp, 0, FAIL(ENOSYS));
    } else if (strcmp(kind, "listener") == 0) {
        answer(SYS_acct, 0, SECCOMP_RET_USER_NOTIF);
    } else {
        return -1;
    }
    add((struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW));
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 3 || describe(argv[1]) < 0) {
        fputs("host: bad usage\n", stderr);
        return 99;
    }
    const unsigned flags = strcmp(argv[1], "listener") == 0 ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0;
    const struct sock_fprog program = {length, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) < 0) {
        perror("host: seccomp");
        return 99;
    }
    /* This process stays, because a listener counts only while somebody holds it. */
    const pid_t child = fork();
    if (child == 0) {
        execvp(argv[2], argv + 2);
        perror(argv[2]);
        _exit(99);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return 99;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

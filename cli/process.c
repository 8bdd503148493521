#include "cli/process.h"

#include "base/array.h"
#include "base/descriptor.h"
#include "base/text.h"
#include "cli/flags.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

typedef GW_ARRAY(pid_t) pid_list;

char *gw_own_executable(void)
{
    static char path[PATH_MAX];
    return readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? path : program_invocation_name;
}

sigset_t gw_stop_signals(void)
{
    sigset_t signals;
    struct sigaction hangup;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    return signals;
}

static pid_t parent_of(pid_t process)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/%d/stat", process);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    const char *after_name = strrchr(text, ')'); /* then a space, the state, and the parent */
    return after_name && strlen(after_name) > 3 ? (pid_t)strtol(after_name + 3, NULL, 10) : 0;
}

static pid_list list_children(void)
{
    pid_list children = {0};
    DIR *processes = gw_folder_open("/proc");
    int64_t process;
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        if (gw_text_to_int(entry->d_name, 1, INT_MAX, &process) &&
            parent_of((pid_t)process) == getpid())
            (void)GW_PUSH(children, (pid_t)process);
    }
    if (processes)
        closedir(processes);
    return children;
}

static bool contains(const pid_list *list, pid_t process)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i] == process)
            return true;
    }
    return false;
}

/* Each round's orphans are the next round's children. A child's id cannot be given to a stranger
 * before it is reaped, so this never hits one. */
static void kill_children_but(const pid_list *spared)
{
    for (size_t killed = 1; killed;) {
        pid_list children = list_children();
        killed = 0;
        for (size_t i = 0; i < children.count; i++) {
            if (!contains(spared, children.items[i]) && kill(children.items[i], SIGKILL) == 0)
                children.items[killed++] = children.items[i];
        }
        for (size_t i = 0; i < killed; i++)
            waitpid(children.items[i], NULL, 0);
        GW_CLEAR(children);
    }
}

void gw_kill_descendants(void)
{
    kill_children_but(&(pid_list){0});
}

static int guard(pid_t supervisor, const sigset_t *signals, const pid_list *inherited)
{
    int status = 0;
    int stop_signal = 0;
    while (waitpid(supervisor, &status, WNOHANG) == 0) {
        int received = sigwaitinfo(signals, NULL);
        if (received > 0 && received != SIGCHLD) {
            stop_signal = received == SIGUSR2 ? stop_signal : received;
            kill(supervisor, received);
        }
    }
    if (WIFSIGNALED(status)) {
        kill_children_but(inherited);
        gw_complain("the launcher was killed by signal %d", WTERMSIG(status));
        return 128 + WTERMSIG(status);
    }
    if (stop_signal == SIGINT) { /* a shell ends its script only if its child died of this */
        signal(SIGINT, SIG_DFL);
        sigprocmask(SIG_UNBLOCK, signals, NULL);
        raise(SIGINT);
    }
    return WEXITSTATUS(status);
}

int gw_run_guarded(int (*supervise)(void *), void *argument)
{
    sigset_t signals = gw_stop_signals();
    sigaddset(&signals, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_list inherited = list_children(); /* such as the shell's, from before it ran this */
    pid_t first = getpid();
    fflush(NULL);
    pid_t supervisor = fork();
    if (supervisor == 0) {
        GW_CLEAR(inherited);
        setpgid(0, 0); /* so that a kill of the command's whole group leaves it to clean up */
        signal(SIGTTOU, SIG_IGN);
        signal(SIGPIPE, SIG_IGN);
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        exit(getppid() == first ? supervise(argument) : EXIT_FAILURE);
    }
    sigaddset(&signals, SIGUSR2); /* it asks the supervisor's node for its last events */
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (supervisor < 0)
        gw_complain("cannot start a process: %s", strerror(errno));
    int status = supervisor < 0 ? EXIT_FAILURE : guard(supervisor, &signals, &inherited);
    GW_CLEAR(inherited);
    return status;
}

/* Between fork and exec, where other threads' locks may be held for ever. Returns on failure. */
static void become(char *const *argv, char *const *environment, int output, int errors)
{
    sigset_t none;
    sigemptyset(&none);
    signal(SIGINT, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGTTOU, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (setpgid(0, 0) == 0 && dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(errors, STDERR_FILENO) >= 0)
        execvpe(argv[0], argv, environment);
}

pid_t gw_spawn(char *const *argv, char *const *environment, int output, int errors)
{
    int failure[2]; /* closed by a successful exec */
    if (pipe2(failure, O_CLOEXEC) != 0)
        return -1;
    pid_t parent = getpid();
    pid_t child = fork();
    int reason = errno;
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* in case both guards are killed at once */
        if (getppid() == parent)
            become(argv, environment, output, errors);
        reason = errno;
        _exit(write(failure[1], &reason, sizeof reason) > 0 ? 127 : 126);
    }
    close(failure[1]);
    if (child > 0 && read(failure[0], &reason, sizeof reason) > 0) {
        waitpid(child, NULL, 0);
        child = -1;
    }
    close(failure[0]);
    errno = reason;
    return child;
}

int gw_take_signal(int descriptor)
{
    struct signalfd_siginfo received;
    return read(descriptor, &received, sizeof received) > 0 ? (int)received.ssi_signo : 0;
}

#include "cli/job.h"

#include "base/log.h"
#include "base/thread.h"
#include "cli/flags.h"
#include "cli/process.h"
#include "cli/relay.h"
#include "kernels/device.h"
#include "proto/rpc/environment.h"
#include "proto/store/store.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STOPPING_GRACE_MS = 2000,   /* from being told to stop to being killed */
    FINISHING_GRACE_MS = 15000, /* for servers to exit after the last worker */
    LOOK_MS = 250,
    STREAMS = 2,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNALLED = 128,
};

typedef struct child {
    gw_role role;
    int64_t rank, restarts;
    uint32_t former_id; /* the node that it was before its restart */
    char name[32];
    pid_t process; /* 0 once it is reaped */
    gw_relay streams[STREAMS];
} child;

typedef struct launcher {
    const gw_job *job;
    gw_node *node;
    gw_keeper *keeper;
    gw_console console;
    int exits; /* readable when a child has ended */
    child *children;
    int64_t restarts;
    size_t started, running[GW_ROLE_COUNT];
    enum { RUNNING, SAVING, FINISHING, STOPPING } stage;
    int signal; /* the one that it is saving for; 0 if the workers are done */
    gw_time saving_since;
    gw_time deadline;
    int status;
} launcher;

static void set_number(const char *name, int64_t number, bool replace)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    setenv(name, text, replace);
}

/* Before the node exists, because its threads may read the environment. */
static void prepare_environment(const gw_job *job)
{
    int64_t share = gw_core_count() / (job->servers + job->workers);
    set_number("GRADWIRE_THREADS", share ? share : 1, false);
    set_number("GRADWIRE_SERVERS", job->servers, true);
    set_number("GRADWIRE_WORKERS", job->workers, true);
    if (job->replicas)
        set_number("GRADWIRE_REPLICAS", job->replicas, true);
    if (job->encrypts)
        set_number("GRADWIRE_ENCRYPT", 1, true);
    const char *each_childs_own[] = {"GRADWIRE_JOIN",  "GRADWIRE_LISTEN",     "GRADWIRE_ROLE",
                                     "GRADWIRE_RANK",  "GRADWIRE_ADVERTISE",  "GRADWIRE_RESTARTS",
                                     "GRADWIRE_STORE", "GRADWIRE_LOCAL_RANK", "GRADWIRE_DEVICE"};
    for (size_t i = 0; i < GW_COUNT_OF(each_childs_own); i++)
        unsetenv(each_childs_own[i]);

    gw_ensure_key();
}

void gw_ensure_key(void)
{
    gw_job_key key;
    char text[GW_KEY_TEXT_SIZE];
    if (!getenv("GRADWIRE_KEY") && !getenv("GRADWIRE_KEY_FILE") &&
        !gw_job_key_load(NULL, &key, &(gw_error){0}) && gw_job_key_generate(text, &(gw_error){0}))
        setenv("GRADWIRE_KEY", text, true);
}

static pid_t spawn_in_job(const launcher *self, const child *which, char *const *argv,
                          const int outputs[STREAMS])
{
    enum { OWN = 6 };
    char own[OWN][128];
    snprintf(own[0], sizeof own[0], "GRADWIRE_JOIN=%s", gw_node_address(self->node));
    snprintf(own[1], sizeof own[1], "GRADWIRE_ROLE=%s", gw_role_name(which->role));
    snprintf(own[2], sizeof own[2], "GRADWIRE_RANK=%" PRId64, which->rank);
    snprintf(own[3], sizeof own[3], "GRADWIRE_RESTARTS=%" PRId64, which->restarts);
    const gw_job *job = self->job;
    bool serves = which->role == GW_ROLE_SERVER;
    snprintf(own[4], sizeof own[4], "GRADWIRE_LOCAL_RANK=%" PRId64,
             which->rank + (serves ? job->workers : 0));
    snprintf(own[5], sizeof own[5], "GRADWIRE_DEVICE=%s",
             serves ? job->server_device : job->device);
    size_t inherited = 0;
    while (environ[inherited])
        inherited++;
    char **environment = calloc(OWN + inherited + 1, sizeof(char *));
    if (!environment)
        return -1;
    for (size_t i = 0; i < OWN + inherited; i++)
        environment[i] = i < OWN ? own[i] : environ[i - OWN];
    pid_t process = gw_spawn(argv, environment, outputs[0], outputs[1]);
    free(environment);
    return process;
}

/* Servers leave by themselves when the job ends, and so hand in the rest of their trace. */
static void stop(launcher *self, int status, int signal_for_workers)
{
    if (self->stage == STOPPING)
        return;
    self->stage = STOPPING;
    self->status = status;
    gw_keeper_ask_to_end(self->keeper, GW_END_AT_ONCE);
    self->deadline = gw_deadline_after(STOPPING_GRACE_MS);
    for (size_t i = 0; i < self->started; i++) {
        if (self->children[i].process && self->children[i].role == GW_ROLE_WORKER)
            kill(-self->children[i].process, signal_for_workers);
    }
    gw_store_end_job(self->node);
}

static void start_child(launcher *self, child *started)
{
    const gw_job *job = self->job;
    gw_role role = started->role;
    int64_t rank = started->rank;
    char *stock_server[] = {gw_own_executable(), "serve", NULL};
    char **argv = role == GW_ROLE_SERVER && !job->has_custom_servers ? stock_server : job->program;
    snprintf(started->name, sizeof started->name, "%s%" PRId64, gw_role_name(role), rank);
    char prefix[sizeof started->name + 3];
    snprintf(prefix, sizeof prefix, "[%s] ", started->name);
    bool speaks = job->first_worker_speaks && role == GW_ROLE_WORKER && rank == 0;
    int outputs[STREAMS] = {
        gw_relay_open(&started->streams[0], STDOUT_FILENO, speaks ? "" : prefix),
        gw_relay_open(&started->streams[1], STDERR_FILENO, gw_log_is_json() ? "" : prefix)};
    pid_t process =
        outputs[0] < 0 || outputs[1] < 0 ? -1 : spawn_in_job(self, started, argv, outputs);
    if (process < 0) {
        int reason = errno;
        gw_complain("cannot run '%s': %s", argv[0], strerror(reason));
        stop(self, reason == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, SIGTERM);
    } else {
        started->process = process;
        self->running[role]++;
    }
    for (size_t i = 0; i < STREAMS; i++) {
        if (outputs[i] >= 0)
            close(outputs[i]);
    }
}

static void add_child(launcher *self, gw_role role, int64_t rank)
{
    child *added = &self->children[self->started++];
    *added = (child){.role = role, .rank = rank};
    start_child(self, added);
}

/* NULL if none of its rank has ever joined. */
static const gw_member *member_for(const launcher *self, const child *ended)
{
    gw_node *node = self->node;
    pthread_mutex_lock(&node->lock);
    const gw_member *member = gw_member_by_rank(&node->members, ended->role, (int)ended->rank);
    pthread_mutex_unlock(&node->lock);
    return member;
}

static void on_failure_of(launcher *self, child *ended, pid_t process, int status)
{
    char fate[100];
    if (WIFSIGNALED(status))
        snprintf(fate, sizeof fate, "it was killed by signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    else
        snprintf(fate, sizeof fate, "it failed with status %d", WEXITSTATUS(status));
    const char *verb = fate + strlen("it ");
    bool restarts = self->stage == RUNNING && self->restarts < self->job->max_restarts;
    const gw_member *member = member_for(self, ended);
    bool is_covered = member && ended->role == GW_ROLE_SERVER &&
                      self->node->settings.replicas > 1 && self->running[GW_ROLE_SERVER];
    if (!restarts && !is_covered) {
        gw_complain("%s %s; stopping the job", ended->name, verb);
        stop(self, WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status),
             SIGTERM);
        return;
    }
    kill(-process, SIGKILL); /* a script's children may be the node */
    if (member)              /* at once, so that its rank is free and its tablets are taken over */
        gw_store_strike_off(self->node, member->id, fate);
    if (!restarts) {
        gw_complain("%s %s; the other servers carry on", ended->name, verb);
        return;
    }
    gw_complain("%s %s; restart %" PRId64 " of %" PRId64, ended->name, verb, ++self->restarts,
                self->job->max_restarts);
    for (size_t i = 0; i < STREAMS; i++)
        gw_relay_close(&ended->streams[i], &self->console);
    ended->restarts++;
    ended->former_id = member ? member->id : 0;
    start_child(self, ended);
}

/* Workers go on until it is saved, since one that is stopped may leave half a step. */
static void save_and_then_end(launcher *self, int signal)
{
    self->stage = SAVING;
    self->signal = signal;
    self->saving_since = gw_now();
    gw_keeper_ask_to_end(self->keeper, signal ? GW_END_ON_SIGNAL : GW_END_WHEN_DONE);
}

static void on_exit_of(launcher *self, child *ended, int status)
{
    pid_t process = ended->process;
    ended->process = 0;
    self->running[ended->role]--;
    for (size_t i = 0; i < STREAMS; i++) /* its last words come before the verdict */
        gw_relay_pump(&ended->streams[i], &self->console);
    if (self->stage == STOPPING || (self->stage == SAVING && self->signal))
        return;
    /* A scheduler signals every process, and the launcher may not be the first. */
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM && self->stage == RUNNING &&
        self->job->keeping.folder) {
        save_and_then_end(self, SIGTERM);
    } else if (WIFSIGNALED(status) || WEXITSTATUS(status)) {
        on_failure_of(self, ended, process, status);
    } else if (self->stage == RUNNING && !self->running[GW_ROLE_WORKER]) {
        save_and_then_end(self, 0);
    }
}

static void on_keeper_ended(launcher *self)
{
    if (self->stage == RUNNING) {
        stop(self, EXIT_FAILURE, SIGTERM);
    } else if (self->signal) {
        stop(self, EXIT_SIGNALLED + self->signal, self->signal);
    } else {
        self->stage = FINISHING;
        self->deadline = gw_deadline_after(FINISHING_GRACE_MS);
        gw_store_end_job(self->node);
    }
}

static void act_on_signals(launcher *self)
{
    int received = gw_take_signal(self->console.interruption);
    if (received) {
        if (self->stage == STOPPING) /* asked twice */
            self->deadline = gw_now();
        self->console.is_hurried = true;
        if (self->stage <= SAVING && self->job->keeping.folder && !self->signal)
            save_and_then_end(self, received);
        else if (self->stage != SAVING || !self->signal ||
                 gw_now() > gw_later_by(self->saving_since, GW_SAME_SIGNAL_MS))
            stop(self, EXIT_SIGNALLED + received, received);
    }
    gw_take_signal(self->exits);
    int status;
    for (pid_t process; (process = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (size_t i = 0; i < self->started; i++) {
            if (self->children[i].process == process)
                on_exit_of(self, &self->children[i], status);
        }
    }
}

/* One that was only paused, or stuck, would keep its restart waiting. */
static void kill_those_declared_dead(const launcher *self)
{
    for (const child *each = self->children; each < self->children + self->started; each++) {
        const gw_member *member =
            each->process && each->role == GW_ROLE_SERVER ? member_for(self, each) : NULL;
        if (!member || member->id == each->former_id || !gw_node_is_gone(self->node, member->id))
            continue;
        pthread_mutex_lock(&self->node->lock);
        bool has_left = !member->why_gone || strcmp(member->why_gone, GW_LEFT) == 0;
        pthread_mutex_unlock(&self->node->lock);
        if (!has_left)
            kill(-each->process, SIGKILL);
    }
}

static void watch(launcher *self, struct pollfd *ready)
{
    size_t streams = self->started * STREAMS;
    while (self->running[GW_ROLE_WORKER] + self->running[GW_ROLE_SERVER] || self->stage == SAVING) {
        int64_t left = gw_milliseconds_until(self->deadline);
        if (!left && self->stage == FINISHING)
            gw_complain("a server is still running %d s after the last worker; killing it",
                        FINISHING_GRACE_MS / 1000);
        if (!left)
            return;
        for (size_t i = 0; i < streams; i++)
            ready[i] =
                (struct pollfd){self->children[i / STREAMS].streams[i % STREAMS].from, POLLIN, 0};
        ready[streams] = (struct pollfd){self->exits, POLLIN, 0};
        ready[streams + 1] = (struct pollfd){self->console.interruption, POLLIN, 0};
        ready[streams + 2] =
            (struct pollfd){self->stage <= SAVING ? gw_keeper_ended(self->keeper) : -1, POLLIN, 0};
        bool outlives_servers =
            self->stage == RUNNING && (self->job->max_restarts || self->job->replicas > 1);
        poll(ready, streams + 3, outlives_servers ? LOOK_MS : left == INT64_MAX ? -1 : (int)left);
        for (size_t i = 0; i < streams; i++) {
            if (ready[i].revents)
                gw_relay_pump(&self->children[i / STREAMS].streams[i % STREAMS], &self->console);
        }
        if (ready[streams + 2].revents)
            on_keeper_ended(self);
        act_on_signals(self);
        if (outlives_servers && self->stage == RUNNING)
            kill_those_declared_dead(self);
        if (self->console.is_broken)
            stop(self, EXIT_SIGNALLED + SIGPIPE, SIGTERM);
    }
}

static void run_children(launcher *self)
{
    size_t count = (size_t)(self->job->servers + self->job->workers);
    sigset_t stops = gw_stop_signals();
    sigset_t exits;
    sigemptyset(&exits);
    sigaddset(&exits, SIGCHLD);
    self->console.interruption = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);
    self->exits = signalfd(-1, &exits, SFD_CLOEXEC | SFD_NONBLOCK);
    self->children = calloc(count, sizeof(child));
    struct pollfd *ready = calloc(count * STREAMS + 3, sizeof *ready);
    if (self->console.interruption < 0 || self->exits < 0 || !self->children || !ready) {
        gw_complain("cannot start the job: %s", strerror(errno));
        self->status = EXIT_FAILURE;
    } else {
        for (int64_t rank = 0; rank < self->job->servers && self->stage == RUNNING; rank++)
            add_child(self, GW_ROLE_SERVER, rank);
        for (int64_t rank = 0; rank < self->job->workers && self->stage == RUNNING; rank++)
            add_child(self, GW_ROLE_WORKER, rank);
        watch(self, ready);
        gw_kill_descendants();
        for (size_t i = 0; i < self->started * STREAMS; i++)
            gw_relay_close(&self->children[i / STREAMS].streams[i % STREAMS], &self->console);
    }
    free(ready);
    free(self->children);
}

static int supervise(void *job)
{
    launcher self = {.job = job, .deadline = GW_NEVER};
    prepare_environment(job);
    gw_node_options options = GW_NODE_OPTIONS(.name = "launcher", .role = GW_ROLE_TOOL);
    /* With none, it would take a place in the job of a cluster's launcher that started it. */
    options.listen = self.job->listen ? self.job->listen : "127.0.0.1:0";
    gw_watching_configure(&self.job->watching, &options);
    self.node = gw_node_create(&options);
    self.keeper = gw_keeper_create(self.node, &self.job->keeping, self.job->servers);
    bool is_sound = self.keeper && gw_node_join(self.node) == GW_OK;
    if (self.keeper && !is_sound)
        gw_complain("%s", gw_last_error());
    gw_scope *watching = is_sound ? gw_watching_start(&self.job->watching, self.node) : NULL;
    if ((is_sound = watching && gw_keeper_start(self.keeper)))
        run_children(&self);
    gw_scope_end(watching);
    if (self.node && gw_node_close(self.node) != GW_OK) {
        gw_complain("%s", gw_last_error());
        is_sound = false;
    }
    is_sound = gw_keeper_close(self.keeper) && is_sound;
    return self.status || is_sound ? self.status : EXIT_FAILURE;
}

int gw_job_run(const char *command, gw_job *job)
{
    const char *usual = gw_variable("GRADWIRE_DEVICE");
    job->device = job->device ? job->device : usual ? usual : "cpu";
    job->server_device = job->server_device ? job->server_device : job->device;
    gw_error error = {0};
    if (!gw_device_check_name(job->device, &error) ||
        !gw_device_check_name(job->server_device, &error))
        gw_misuse(command, "%s", error.text);
    return gw_run_guarded(supervise, job);
}

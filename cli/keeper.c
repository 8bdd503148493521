#include "cli/keeper.h"

#include "base/thread.h"
#include "cli/flags.h"
#include "client/checkpoint/series.h"
#include "io/storage/storage.h"
#include "proto/store/locks.h"
#include "train/directory.h"

#include <errno.h>
#include <gradwire/checkpoint.h>
#include <inttypes.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* The store's records. A signal may come to any server, so all need [folder, keep, longest pause,
 * period].
 */
#define PLAN "checkpoint/plan"
#define RESTORED "checkpoint/restored"
#define LAST_SAVER "checkpoint/last_saver"
#define STOP_LOCK "stopping"

enum { POLL_MS = 10, HEAD_POLL_MS = 250, NEWS_MS = 1000, CLOSING_MS = 1000 };

struct gw_keeper {
    gw_scope scope; /* holds the node, and the folder's URI */
    gw_keeping keeping;
    int64_t servers;
    pthread_t thread;
    int ended;
    bool has_thread, starts_afresh;
    atomic_bool has_failed;

    pthread_mutex_t lock;
    pthread_cond_t asked;
    bool is_restoring, gives_up_restore, is_asked_to_end, saves_at_end;
};

static bool report(gw_scope *scope)
{
    if (!gw_ok(scope))
        gw_complain("%s", scope->error.text);
    gw_scope_clear(scope);
    return gw_ok(scope);
}

static bool has_checkpoint(gw_scope *scope, const char *folder)
{
    gw_scope looking;
    gw_scope_init_child(&looking, scope);
    gw_series_open(&looking, folder);
    gw_scope_clear(&looking);
    return looking.error.status != GW_ERR_NOT_FOUND;
}

/* With both flags the same, one command both starts a job and resumes it. */
static void settle_folder(gw_scope *scope, gw_keeper *self)
{
    gw_keeping *keeping = &self->keeping;
    const char *given = keeping->folder;
    keeping->folder = gw_storage_locate(scope, given);
    gw_storage_make_folder(scope, keeping->folder);
    gw_storage_list(scope, keeping->folder);
    gw_error_locate(&scope->error, "cannot save to %s", given);
    bool resumes = keeping->restore &&
                   strcmp(gw_storage_join(scope, gw_storage_locate(scope, keeping->restore), ""),
                          gw_storage_join(scope, keeping->folder, "")) == 0;
    if (resumes && !has_checkpoint(scope, keeping->folder)) {
        gw_remark("%s has no checkpoint yet, so the job starts afresh", given);
        keeping->restore = NULL;
        self->starts_afresh = true;
    } else if (gw_ok(scope) && !keeping->restore && scope->node->settings.is_founder &&
               has_checkpoint(scope, keeping->folder)) {
        gw_complain(
            "%s has checkpoints, which this job's will follow; --restore would resume from them",
            given);
    }
}

/* Now, so that a mistake shows before anything has started. */
static const char *find_checkpoint(gw_scope *scope, const char *folder)
{
    gw_scope looking;
    gw_scope_init_child(&looking, scope);
    gw_value *found = gw_string(&looking, gw_series_open(&looking, folder).folder);
    gw_error_locate(&looking.error, "restoring");
    return gw_as_string(scope, gw_scope_leave_child(&looking, scope, found));
}

gw_keeper *gw_keeper_create(gw_node *node, const gw_keeping *keeping, int64_t servers)
{
    gw_keeper *self = node ? calloc(1, sizeof *self) : NULL;
    if (!self) {
        gw_complain("%s", node ? "out of memory" : gw_last_error());
        return NULL;
    }
    gw_scope *scope = &self->scope;
    gw_scope_init_on(scope, node);
    self->keeping = *keeping;
    self->servers = servers;
    if ((self->ended = eventfd(0, EFD_CLOEXEC)) < 0)
        gw_fail(scope, GW_ERR_IO, "cannot start: %s", strerror(errno));
    const gw_keeping usual = GW_USUAL_KEEPING;
    if (keeping->folder)
        settle_folder(scope, self);
    else if (keeping->every_seconds != usual.every_seconds || keeping->keep != usual.keep)
        gw_fail(scope, GW_ERR_INVALID, "--checkpoint-every and --keep need --checkpoint URI");
    if (self->keeping.restore && gw_ok(scope))
        self->keeping.restore = find_checkpoint(scope, self->keeping.restore);
    if ((self->is_restoring = self->keeping.restore != NULL) && node->settings.is_founder)
        gw_store_lock_from_start(scope, GW_RESTORE_LOCK);
    if (gw_ok(scope))
        return self;
    gw_complain("%s", scope->error.text);
    gw_keeper_close(self);
    return NULL;
}

static void await_servers(gw_scope *scope, int64_t wanted)
{
    for (gw_time news = gw_deadline_after(NEWS_MS);
         gw_node_count(scope->node, GW_ROLE_SERVER) < wanted && gw_pool_pause(scope, POLL_MS);) {
        if (gw_now() < news)
            continue;
        gw_remark("the restore waits for %" PRId64 " servers to join", wanted);
        news = GW_NEVER;
    }
}

/* After a failure the founder keeps the lock, so that no worker starts afresh before the job ends.
 */
static bool restore(gw_keeper *self)
{
    gw_scope scope;
    gw_scope_init_child(&scope, &self->scope);
    bool is_founder = scope.node->settings.is_founder;
    if (!is_founder)
        gw_store_lock(&scope, GW_RESTORE_LOCK);
    if (!gw_store_get(&scope, RESTORED).revision) {
        const char *folder = self->keeping.restore;
        await_servers(&scope, self->servers);
        gw_restore_checkpoint(&scope, folder);
        gw_store_set(&scope, RESTORED, gw_bool(&scope, true));
        if (gw_ok(&scope))
            gw_remark("restored %s", folder);
    }
    if (is_founder && gw_ok(&scope))
        gw_store_unlock(scope.node, GW_RESTORE_LOCK);
    pthread_mutex_lock(&self->lock);
    self->is_restoring = false;
    if (self->gives_up_restore)
        scope.error.status = GW_OK;
    pthread_mutex_unlock(&self->lock);
    return report(&scope);
}

static gw_value *plan_of(gw_scope *scope, const gw_keeping *keeping)
{
    return gw_list(scope, GW_ARGS(gw_string(scope, keeping->folder), gw_int(scope, keeping->keep),
                                  gw_int(scope, 1000 * keeping->longest_pause_seconds),
                                  gw_int(scope, 1000 * keeping->every_seconds)));
}

/* A job that has nothing yet would only push older checkpoints out. */
static void save(gw_scope *scope, gw_value *plan)
{
    gw_args fields = gw_items(scope, plan);
    if (!gw_items(scope, gw_list_parameters(scope)).count)
        return;
    gw_value *uri = gw_save_checkpoint(
        scope, gw_string_arg(scope, fields, 0),
        &GW_SAVE_OPTIONS(.keep = gw_int_arg(scope, fields, 1, 0, INT64_MAX),
                         .longest_pause_ms = gw_int_arg(scope, fields, 2, 0, INT64_MAX)));
    if (uri)
        gw_remark("saved %s", gw_as_string(scope, uri));
}

/* When all servers are stopped together, each waits its turn here and only the first saves. One
 * that is stopped later finds parts gone with that one, and has nothing to add. */
static bool save_at_end(gw_keeper *self)
{
    gw_scope scope;
    gw_scope_init_child(&scope, &self->scope);
    gw_stored plan = gw_store_get(&scope, PLAN);
    int64_t saver_before = gw_store_get(&scope, LAST_SAVER).revision;
    if (plan.revision)
        gw_store_lock(&scope, STOP_LOCK);
    bool is_due =
        plan.revision && gw_store_get(&scope, LAST_SAVER).revision == saver_before && gw_ok(&scope);
    if (is_due) {
        save(&scope, plan.value);
        gw_store_set(&scope, LAST_SAVER, gw_int(&scope, scope.node->id));
    }
    bool has_lost_job =
        scope.error.status == GW_ERR_CLOSED || scope.error.status == GW_ERR_PEER_LOST;
    if (has_lost_job && (!is_due || saver_before))
        scope.error.status = GW_OK;
    gw_error_locate(&scope.error, "the last save failed");
    return report(&scope);
}

/* False once it is asked to end. */
static bool await_time(gw_keeper *self, gw_time due)
{
    pthread_mutex_lock(&self->lock);
    while (!self->is_asked_to_end && gw_condition_wait(&self->asked, &self->lock, due))
        continue;
    bool goes_on = !self->is_asked_to_end;
    pthread_mutex_unlock(&self->lock);
    return goes_on;
}

static void save_by_own_plan(gw_keeper *self)
{
    const gw_keeping *keeping = &self->keeping;
    bool has_period = keeping->folder && keeping->every_seconds;
    while (await_time(self,
                      has_period ? gw_deadline_after(1000 * keeping->every_seconds) : GW_NEVER)) {
        gw_scope scope;
        gw_scope_init_child(&scope, &self->scope);
        save(&scope, plan_of(&scope, keeping));
        report(&scope);
    }
}

/* So that the job is saved once a period, whichever servers were given the plan or have died. */
static void save_while_head(gw_keeper *self)
{
    for (gw_time last = gw_now(); await_time(self, gw_deadline_after(HEAD_POLL_MS));) {
        if (!gw_node_is_head(self->scope.node))
            continue;
        gw_scope scope;
        gw_scope_init_child(&scope, &self->scope);
        gw_stored plan = gw_store_get(&scope, PLAN);
        int64_t period_ms =
            plan.revision ? gw_int_arg(&scope, gw_items(&scope, plan.value), 3, 0, INT64_MAX) : 0;
        if (period_ms && gw_now() >= gw_later_by(last, period_ms)) {
            save(&scope, plan.value);
            last = gw_now();
            report(&scope);
        } else {
            gw_scope_clear(&scope);
        }
    }
}

static void *keep(void *data)
{
    gw_keeper *self = data;
    self->has_failed = self->keeping.restore && !restore(self);
    if (!self->has_failed)
        (self->scope.node->settings.is_heir ? save_while_head : save_by_own_plan)(self);
    pthread_mutex_lock(&self->lock);
    bool saves = self->saves_at_end && !self->gives_up_restore;
    pthread_mutex_unlock(&self->lock);
    if (saves && !self->has_failed) {
        self->has_failed = true; /* if the job ends meanwhile */
        self->has_failed = !save_at_end(self);
    }
    eventfd_write(self->ended, 1);
    return NULL;
}

bool gw_keeper_start(gw_keeper *self)
{
    gw_scope scope;
    gw_scope_init_child(&scope, &self->scope);
    if (self->keeping.folder)
        gw_store_set(&scope, PLAN, plan_of(&scope, &self->keeping));
    if (self->starts_afresh) /* so that a server that comes back later does not restore either */
        gw_store_set(&scope, RESTORED, gw_bool(&scope, false));
    if (gw_ok(&scope) && !(self->has_thread = gw_thread_start(&self->thread, keep, self)))
        gw_fail(&scope, GW_ERR_LIMIT, "cannot start a thread");
    return report(&scope);
}

int gw_keeper_ended(const gw_keeper *self)
{
    return self->ended;
}

/* Closing the node ends a restore that is not waited for. */
void gw_keeper_ask_to_end(gw_keeper *self, gw_ending ending)
{
    pthread_mutex_lock(&self->lock);
    self->gives_up_restore |= self->is_restoring && ending != GW_END_WHEN_DONE;
    self->saves_at_end |= !self->is_asked_to_end && ending != GW_END_AT_ONCE;
    self->is_asked_to_end = true;
    if (self->gives_up_restore)
        eventfd_write(self->ended, 1);
    pthread_cond_signal(&self->asked);
    pthread_mutex_unlock(&self->lock);
}

bool gw_keeper_close(gw_keeper *self)
{
    if (!self)
        return false;
    gw_keeper_ask_to_end(self, GW_END_AT_ONCE);
    struct timespec limit = gw_timespec(gw_wall_clock() + CLOSING_MS * GW_MILLISECOND);
    if (self->has_thread && pthread_timedjoin_np(self->thread, NULL, &limit) != 0) {
        pthread_detach(
            self->thread); /* it is waiting for storage, and the process is about to end */
        return !self->has_failed;
    }
    bool is_sound = !self->has_failed;
    if (self->ended >= 0)
        close(self->ended);
    gw_scope_clear(&self->scope);
    free(self);
    return is_sound;
}

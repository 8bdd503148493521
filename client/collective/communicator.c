#include "client/collective/communicator.h"

#include "base/log.h"
#include "base/thread.h"
#include "client/collective/breaks.h"
#include "client/collective/post.h"
#include "client/collective/ranks.h"
#include "kernels/cuda/memory.h"
#include "kernels/device.h"
#include "proto/store/meeting.h"

#include <gradwire/factories.h>
#include <gradwire/ops.h>
#include <sched.h>

enum {
    EAGER_MS = 20,  /* of polling, before each look costs a sleep */
    GRACE_MS = 500, /* NCCL may be the first to notice a death, which the store can then name */
    IDLE_ABORT_MS = 1000,
    BUSY_ABORT_MS = 10000,
};

/* NCCL refuses two ranks with the same. NCCL_HOSTID makes it take them for different hosts'. */
typedef struct card {
    int64_t has_gpu;
    uint64_t host;
    char identity[GW_CUDA_IDENTITY_BYTES];
} card;

typedef struct ending {
    gw_object object;
    const gw_cuda_plugin *cuda;
    gw_cuda_ranks *ranks;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_over;
} ending;

static void *end(void *data)
{
    ending *self = data;
    self->cuda->abort(self->ranks);
    pthread_mutex_lock(&self->lock);
    self->is_over = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    gw_object_release(self);
    return NULL;
}

/* On a thread of its own, since NCCL may wait for the host's other ranks to do the same. Returns
 * whether it ended in that time. */
static bool abort_within(gw_group *group, int64_t milliseconds)
{
    gw_cuda_ranks *ranks = group->communicator;
    if (!ranks)
        return true;
    group->communicator = NULL;
    const gw_cuda_plugin *cuda = gw_gpu_at(group->gpu_way)->cuda;
    ending *self = gw_object_create(sizeof *self, NULL);
    if (!self) {
        cuda->abort(ranks);
        return true;
    }
    self->cuda = cuda;
    self->ranks = ranks;
    pthread_t thread;
    if (gw_thread_start(&thread, end, gw_object_retain(self)))
        pthread_detach(thread);
    else
        end(self);
    gw_time deadline = gw_deadline_after(milliseconds);
    pthread_mutex_lock(&self->lock);
    while (!self->is_over && gw_condition_wait(&self->changed, &self->lock, deadline))
        continue;
    bool is_over = self->is_over;
    pthread_mutex_unlock(&self->lock);
    gw_object_release(self);
    return is_over;
}

static void poll_until_done(gw_scope *scope, gw_group *group, gw_gpu *gpu)
{
    gw_time eager_until = gw_deadline_after(EAGER_MS);
    gw_time gives_up_at = scope->deadline;
    gw_error trouble = {0};
    while (gw_ok(scope)) {
        gw_cuda_result result =
            trouble.status ? GW_CUDA_PENDING : gpu->cuda->poll(group->communicator);
        if (result == GW_CUDA_DONE)
            return;
        gw_time now = gw_now();
        if (result != GW_CUDA_PENDING && !gw_gpu_check(gpu, result, &trouble))
            gives_up_at = gw_earlier(gives_up_at, gw_later_by(now, GRACE_MS));
        if (!gw_post_check(scope, group))
            return;
        if (now >= gives_up_at) {
            gw_scope_fail_with(scope, &trouble);
            gw_fail(scope, GW_ERR_TIMEOUT,
                    "the deadline passed in NCCL, though every rank had arrived");
        } else if (now < eager_until) {
            sched_yield();
        } else {
            gw_pool_pause(scope, 1);
        }
    }
}

/* The others hear of a failure first, since the abort may need theirs. */
static void await(gw_scope *scope, gw_group *group, gw_gpu *gpu)
{
    poll_until_done(scope, group, gpu);
    if (gw_ok(scope))
        return;
    gw_group_fail(group, &scope->error);
    if (!abort_within(group, BUSY_ABORT_MS)) /* then it may yet write to memory that is freed */
        gw_gpu_give_up(gpu, "NCCL did not stop when it was aborted");
}

static bool can_use_nccl(gw_scope *scope, gw_group *group, gw_device own)
{
    const char *host = getenv("NCCL_HOSTID");
    card ours = {gw_is_gpu(own), host ? gw_hash(gw_text_key(host)) : 0, {0}};
    if (gw_is_gpu(own))
        memcpy(ours.identity, gw_gpu_at(own)->identity, sizeof ours.identity);
    gw_value *sent = gw_tensor_from(scope, GW_U8, GW_SHAPE(1, sizeof ours), &ours);
    gw_value *all = gw_cat(scope, 0, gw_items(scope, gw_group_all_gather(scope, group, sent)));
    const card *cards = gw_tensor_data(scope, all, GW_U8);
    if (!cards || gw_size(scope, all, 0) != (int64_t)group->size)
        return gw_fail(scope, GW_ERR_PROTOCOL, "a rank has not said which GPU it has");
    for (size_t rank = 0; rank < group->size; rank++) {
        bool shares = false;
        for (size_t other = 0; other < rank; other++)
            shares |= memcmp(&cards[rank], &cards[other], sizeof *cards) == 0;
        if (cards[rank].has_gpu && !shares)
            continue;
        if (!group->rank)
            gw_log_at(&group->node->log, GW_LOG_WARNING,
                      "%s has no GPU of its own, so its group's collectives go through the hosts' "
                      "memory, and not NCCL",
                      GW_SHOW_RANK(group, rank));
        return false;
    }
    return true;
}

/* The first rank makes it, or says why it cannot. */
static const char *share_id(gw_scope *scope, const gw_group *group, gw_gpu *gpu)
{
    char made[GW_CUDA_ID_BYTES];
    gw_error trouble = {0};
    gw_value *own = gw_nil(scope);
    sigset_t signals = gw_signals_block(); /* NCCL's threads inherit them */
    if (!group->rank)
        own = GW_GPU_DO(gpu, &trouble, make_id, made) ? gw_bytes(scope, made, sizeof made)
                                                      : gw_string(scope, trouble.text);
    gw_signals_restore(&signals);
    gw_row ids = {.scope = scope};
    for (size_t rank = 0; rank < group->size; rank++)
        gw_row_add(&ids, gw_int(scope, gw_group_id_at(group, rank)));
    uint32_t tag = GW_FIRST_FREE_TAG + (uint32_t)(group->seats[0].number % INT32_MAX);
    gw_value *all = gw_exchange_among(scope, gw_list(scope, gw_row_args(&ids)), tag, own);
    gw_value *id = gw_get(scope, all, group->seats[0].member->name);
    if (gw_kind_of(id) == GW_STRING)
        gw_fail(scope, GW_ERR_IO, "%s: %s", GW_SHOW_RANK(group, 0), gw_as_string(scope, id));
    size_t length = 0;
    const char *bytes = gw_as_bytes(scope, id, &length);
    if (length != sizeof made)
        gw_fail(scope, GW_ERR_PROTOCOL, "the id has %zu bytes", length);
    return gw_ok(scope) ? bytes : NULL;
}

gw_device gw_communicator_device(gw_scope *scope, gw_group *group, gw_device own)
{
    if (group->knows_gpu_way)
        return group->gpu_way;
    group->knows_gpu_way = true;
    /* A rank that only gets may do so to the CPU, which must not take its group off NCCL. */
    if (!gw_is_gpu(own) && !gw_is_gpu(own = group->node->settings.device))
        gw_device_open("cuda", &own, &(gw_error){0});
    if (!can_use_nccl(scope, group, own))
        return GW_DEVICE_CPU;
    gw_gpu *gpu = gw_gpu_at(group->gpu_way = own);
    const char *id = share_id(scope, group, gpu);
    gw_gpu_drop_cache(gpu); /* NCCL needs room of its own */
    sigset_t signals = gw_signals_block();
    if (id)
        GW_GPU_DO(gpu, &scope->error, join, id, (int)group->rank, (int)group->size,
                  &group->communicator);
    gw_signals_restore(&signals);
    await(scope, group, gpu);
    gw_error_locate(&scope->error, "setting up NCCL");
    return own;
}

/* A kernel that is aborted lets its peers finish, with junk. So none trusts its result until all
 * have said that they finished. That also leaves nothing on its way when the group ends. */
void gw_communicator_run(gw_scope *scope, gw_group *group, const gw_cuda_exchange *calls,
                         size_t count)
{
    gw_gpu *gpu = gw_gpu_at(group->gpu_way);
    pthread_rwlock_rdlock(&gpu->freeing);
    sigset_t signals = gw_signals_block();
    if (gw_ok(scope) && count && gw_gpu_check(gpu, GW_CUDA_DONE, &scope->error))
        gw_gpu_check(gpu, gpu->cuda->exchange(group->communicator, calls, count), &scope->error);
    gw_signals_restore(&signals);
    await(scope, group, gpu);
    pthread_rwlock_unlock(&gpu->freeing);
    if (gw_ok(scope))
        gw_group_barrier(scope, group);
}

void gw_communicator_close(gw_group *group)
{
    abort_within(group, IDLE_ABORT_MS);
}

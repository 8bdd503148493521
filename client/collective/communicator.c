#include "client/collective/communicator.h"

#include "base/log.h"
#include "client/collective/post.h"
#include "client/collective/ranks.h"
#include "kernels/cuda/memory.h"
#include "proto/store/meeting.h"

#include <gradwire/factories.h>
#include <gradwire/ops.h>
#include <sched.h>

enum {
    EAGER_MS = 20,  /* of polling, before each look costs a sleep */
    GRACE_MS = 500, /* a rank that is gone may have finished its part */
    LEAVING_MS = 5000,
};

/* NCCL refuses two ranks with the same. NCCL_HOSTID makes it take them for different hosts'. */
typedef struct card {
    int64_t has_gpu;
    uint64_t host;
    char identity[GW_CUDA_IDENTITY_BYTES];
} card;

static void abort_communicator(gw_group *group)
{
    if (group->communicator)
        gw_gpu_at(group->gpu_way)->cuda->close(group->communicator, false);
    group->communicator = NULL;
}

static void await(gw_scope *scope, gw_group *group)
{
    gw_gpu *gpu = gw_gpu_at(group->gpu_way);
    gw_time eager_until = gw_deadline_after(EAGER_MS);
    gw_time gives_up_at = GW_NEVER;
    gw_error loss = {0};
    gw_cuda_result result = GW_CUDA_PENDING;
    while (gw_ok(scope)) {
        if (result == GW_CUDA_PENDING &&
            (result = gpu->cuda->poll(group->communicator)) == GW_CUDA_DONE)
            return;
        gw_time now = gw_now();
        if (result != GW_CUDA_PENDING && gives_up_at == GW_NEVER) {
            /* NCCL may be the first to notice a death, which the store can then name. */
            gw_gpu_check(gpu, result, &loss);
            gives_up_at = gw_later_by(now, GRACE_MS);
        }
        gw_error death = {0};
        if (gw_post_check(scope, group, &death) && death.status != GW_OK) {
            loss = death;
            gives_up_at = gw_earlier(gives_up_at, gw_later_by(now, GRACE_MS));
        }
        if (now >= gw_earlier(gives_up_at, scope->deadline) && loss.status != GW_OK)
            gw_scope_fail_with(scope, &loss);
        else if (now >= scope->deadline)
            gw_fail(scope, GW_ERR_TIMEOUT,
                    "the deadline passed in NCCL, though every rank had arrived");
        else if (now < eager_until)
            sched_yield();
        else
            gw_pool_pause(scope, 1);
    }
    abort_communicator(group);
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
    if (!group->rank)
        own = GW_GPU_DO(gpu, &trouble, make_id, made) ? gw_bytes(scope, made, sizeof made)
                                                      : gw_string(scope, trouble.text);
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
    if (!can_use_nccl(scope, group, own))
        return GW_DEVICE_CPU;
    gw_gpu *gpu = gw_gpu_at(group->gpu_way = own);
    const char *id = share_id(scope, group, gpu);
    gw_gpu_drop_cache(gpu); /* NCCL needs room of its own */
    if (id && GW_GPU_DO(gpu, &scope->error, join, id, (int)group->rank, (int)group->size,
                        &group->communicator))
        await(scope, group);
    gw_error_locate(&scope->error, "setting up NCCL");
    return own;
}

void gw_communicator_run(gw_scope *scope, gw_group *group, const gw_cuda_exchange *calls,
                         size_t count)
{
    gw_gpu *gpu = gw_gpu_at(group->gpu_way);
    if (gw_ok(scope) && count)
        gw_gpu_check(gpu, gpu->cuda->exchange(group->communicator, calls, count), &scope->error);
    await(scope, group);
}

void gw_communicator_close(gw_group *group)
{
    if (!group->communicator)
        return;
    const gw_cuda_plugin *cuda = gw_gpu_at(group->gpu_way)->cuda;
    gw_cuda_result result = cuda->take_leave(group->communicator);
    gw_time limit = gw_deadline_after(group->broken_from ? GRACE_MS : LEAVING_MS);
    while (result == GW_CUDA_DONE && cuda->poll(group->communicator) == GW_CUDA_PENDING &&
           gw_now() < limit)
        nanosleep(&(struct timespec){.tv_nsec = GW_MILLISECOND}, NULL);
    cuda->close(group->communicator,
                result == GW_CUDA_DONE && cuda->poll(group->communicator) == GW_CUDA_DONE);
}

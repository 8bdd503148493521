/* Collectives by NCCL, with communicators that never block. Each has a stream of its own, which the
 * GPU's work never waits for. */
#include "kernels/cuda/plugin/parts.h"

#include <nccl.h>
#include <stdlib.h>

_Static_assert(sizeof(ncclUniqueId) == GW_CUDA_ID_BYTES, "the id is passed on as bytes");

struct gw_cuda_ranks {
    gw_cuda_device *device;
    ncclComm_t communicator;
    cudaStream_t stream;
    cudaEvent_t inputs_ready;
};

static gw_cuda_result judge(ncclResult_t status)
{
    if (status == ncclSuccess || status == ncclInProgress)
        return status == ncclSuccess ? GW_CUDA_DONE : GW_CUDA_PENDING;
    const char *detail = ncclGetLastError(NULL);
    return gw_cuda_report(GW_CUDA_REFUSED, "NCCL: %s%s%s", ncclGetErrorString(status),
                          detail && *detail ? ": " : "", detail ? detail : "");
}

/* For a call whose end `poll` is to find. */
static gw_cuda_result judge_start(ncclResult_t status)
{
    return status == ncclInProgress ? GW_CUDA_DONE : judge(status);
}

gw_cuda_result gw_cuda_make_id(gw_cuda_device *device, char id[GW_CUDA_ID_BYTES])
{
    ncclUniqueId made = {0};
    GW_CUDA_TRY(cudaSetDevice, device->number);
    gw_cuda_result result = judge(ncclGetUniqueId(&made));
    memcpy(id, &made, sizeof made);
    return result;
}

static gw_cuda_result start_joining(gw_cuda_ranks *self, ncclUniqueId id, int rank, int size)
{
    GW_CUDA_TRY(cudaSetDevice, self->device->number);
    GW_CUDA_TRY(cudaStreamCreateWithFlags, &self->stream, cudaStreamNonBlocking);
    GW_CUDA_TRY(cudaEventCreateWithFlags, &self->inputs_ready, cudaEventDisableTiming);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    pthread_mutex_lock(&self->device->nccl_lock);
    ncclResult_t status = ncclCommInitRankConfig(&self->communicator, size, id, rank, &config);
    pthread_mutex_unlock(&self->device->nccl_lock);
    return judge_start(status);
}

gw_cuda_result gw_cuda_join(gw_cuda_device *device, const char id[GW_CUDA_ID_BYTES], int rank,
                            int size, gw_cuda_ranks **ranks)
{
    gw_cuda_ranks *self = calloc(1, sizeof *self);
    if (!self)
        return gw_cuda_report(GW_CUDA_NO_MEMORY, "out of memory");
    self->device = device;
    ncclUniqueId given;
    memcpy(&given, id, sizeof given);
    gw_cuda_result result = start_joining(self, given, rank, size);
    if (result == GW_CUDA_DONE)
        *ranks = self;
    else
        gw_cuda_abort(self);
    return result;
}

static ncclRedOp_t operation_for(const gw_cuda_exchange *call)
{
    bool is_boolean = call->dtype == GW_BOOLEAN;
    switch (call->reducer) {
    case GW_REDUCE_PRODUCT:
        return is_boolean ? ncclMin : ncclProd;
    case GW_REDUCE_MIN:
        return ncclMin;
    case GW_REDUCE_MAX:
        return ncclMax;
    default:
        return is_boolean ? ncclMax : ncclSum;
    }
}

static ncclResult_t issue(const gw_cuda_ranks *self, const gw_cuda_exchange *call)
{
    static const ncclDataType_t types[GW_DTYPE_COUNT] = {
        [GW_F32] = ncclFloat32,   [GW_F64] = ncclFloat64,  [GW_I64] = ncclInt64,
        [GW_I32] = ncclInt32,     [GW_U8] = ncclUint8,     [GW_F16] = ncclFloat16,
        [GW_BF16] = ncclBfloat16, [GW_BOOLEAN] = ncclUint8};
    ncclDataType_t type = types[call->dtype];
    switch (call->verb) {
    case GW_CUDA_ALL_REDUCE:
        return ncclAllReduce(call->from, call->to, call->count, type, operation_for(call),
                             self->communicator, self->stream);
    case GW_CUDA_REDUCE:
        return ncclReduce(call->from, call->to, call->count, type, operation_for(call), call->rank,
                          self->communicator, self->stream);
    case GW_CUDA_BROADCAST:
        return ncclBroadcast(call->from, call->to, call->count, type, call->rank,
                             self->communicator, self->stream);
    case GW_CUDA_SEND:
        return ncclSend(call->from, call->count, type, call->rank, self->communicator,
                        self->stream);
    default:
        return ncclRecv(call->to, call->count, type, call->rank, self->communicator, self->stream);
    }
}

gw_cuda_result gw_cuda_start_exchange(gw_cuda_ranks *ranks, const gw_cuda_exchange *calls,
                                      size_t count)
{
    gw_cuda_device *device = ranks->device;
    GW_CUDA_TRY(cudaSetDevice, device->number);
    GW_CUDA_TRY(cudaEventRecord, ranks->inputs_ready, device->queues[GW_CUDA_WORK]);
    GW_CUDA_TRY(cudaStreamWaitEvent, ranks->stream, ranks->inputs_ready, 0);
    pthread_mutex_lock(&device->nccl_lock);
    gw_cuda_result result = judge_start(ncclGroupStart());
    if (result == GW_CUDA_DONE) {
        for (size_t i = 0; i < count && result == GW_CUDA_DONE; i++)
            result = judge_start(issue(ranks, &calls[i]));
        ncclResult_t ended = ncclGroupEnd(); /* in any case, since the group is the thread's */
        result = result == GW_CUDA_DONE ? judge_start(ended) : result;
    }
    pthread_mutex_unlock(&device->nccl_lock);
    return result;
}

/* While NCCL is in progress its kernel may not be on the stream yet, so that comes second. */
gw_cuda_result gw_cuda_poll(gw_cuda_ranks *ranks)
{
    GW_CUDA_TRY(cudaSetDevice, ranks->device->number);
    ncclResult_t state = ncclSuccess;
    ncclResult_t status = ncclCommGetAsyncError(ranks->communicator, &state);
    gw_cuda_result result = judge(status == ncclSuccess ? state : status);
    if (result == GW_CUDA_DONE)
        GW_CUDA_TRY(cudaStreamQuery, ranks->stream);
    return result;
}

/* It takes no lock, whose holder may be waiting for the kernel that this is to stop. */
void gw_cuda_abort(gw_cuda_ranks *ranks)
{
    cudaSetDevice(ranks->device->number);
    if (ranks->communicator)
        ncclCommAbort(ranks->communicator);
    if (ranks->stream) {
        cudaStreamSynchronize(ranks->stream);
        cudaStreamDestroy(ranks->stream);
    }
    if (ranks->inputs_ready)
        cudaEventDestroy(ranks->inputs_ready);
    free(ranks);
}

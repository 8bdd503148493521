/* NCCL between processes, by files in a folder that the id names. Like the real one it waits for
 * ever for a rank that is dead, refuses two ranks on one GPU, and lets a maximum pass over NaN. */
#include "tests/gpu/double/numbers.h"
#include "tests/gpu/double/parts.h"

#include <math.h>
#include <nccl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_RANKS = 16, MOST_CALLS = 2 * MOST_RANKS, LOOKS_IN_PROGRESS = 2 };

/* The two ends of a message must agree on it. */
typedef struct terms {
    int64_t is_direct, is_reduction, root, count, type, operation;
} terms;

typedef struct call {
    terms said;
    const void *from;
    void *to;
    bool gives[MOST_RANKS], takes[MOST_RANKS];
    size_t numbers[MOST_RANKS]; /* of the messages that it takes */
} call;

typedef struct batch {
    ncclComm_t comm;
    cudaStream_t stream;
    bool has_given;
    size_t count;
    call calls[MOST_CALLS];
} batch;

/* It is never freed, since queued work may point at it. */
struct ncclComm {
    ncclComm_t older;
    char folder[NCCL_UNIQUE_ID_BYTES];
    int rank, size, gpu;
    bool has_met, is_busy, is_closed;
    int looks_left; /* until what is in progress is done */
    batch unissued;
    size_t given[MOST_RANKS], taken[MOST_RANKS];
};

static ncclComm_t newest;
static _Thread_local batch *group;

typedef struct path {
    char text[2 * NCCL_UNIQUE_ID_BYTES];
} path;

/* In place of a rank to send to. */
enum { GREETING = -1, DRAFT = -2, ABORTION = -3 };

static path path_of(ncclComm_t comm, int from, int to, size_t number)
{
    path made;
    snprintf(made.text, sizeof made.text, "%s/%d.%d.%zu", comm->folder, from, to, number);
    return made;
}

static void post(ncclComm_t comm, int to, size_t number, const terms *said, const void *bytes,
                 size_t size)
{
    path draft = path_of(comm, comm->rank, DRAFT, 0);
    FILE *file = fopen(draft.text, "we");
    if (!file || fwrite(said, sizeof *said, 1, file) != 1 || fwrite(bytes, 1, size, file) != size ||
        fclose(file) != 0 || rename(draft.text, path_of(comm, comm->rank, to, number).text) != 0)
        double_fault("cannot write %s", draft.text);
}

static void fetch(path place, const terms *said, void *bytes, size_t size)
{
    terms theirs;
    FILE *file = fopen(place.text, "re");
    if (!file || fread(&theirs, sizeof theirs, 1, file) != 1 ||
        memcmp(&theirs, said, sizeof theirs) != 0 || fread(bytes, 1, size, file) != size)
        double_fault("the ranks have made different calls");
    fclose(file);
}

static gw_dtype dtype_of(const terms *said)
{
    static const gw_dtype dtypes[ncclNumTypes] = {
        [ncclUint8] = GW_U8,     [ncclInt32] = GW_I32,   [ncclInt64] = GW_I64,
        [ncclFloat16] = GW_F16,  [ncclFloat32] = GW_F32, [ncclFloat64] = GW_F64,
        [ncclBfloat16] = GW_BF16};
    return dtypes[said->type];
}

static size_t element_size(gw_dtype dtype)
{
    if (gw_dtype_is_float(dtype))
        return number_size(dtype);
    return dtype == GW_I64 ? sizeof(int64_t) : dtype == GW_I32 ? sizeof(int32_t) : 1;
}

static int64_t read_integer(const void *first, gw_dtype dtype, size_t index)
{
    if (dtype == GW_U8)
        return ((const uint8_t *)first)[index];
    return dtype == GW_I32 ? ((const int32_t *)first)[index] : ((const int64_t *)first)[index];
}

static void combine(const terms *said, char *total, const char *more)
{
    gw_dtype dtype = dtype_of(said);
    for (size_t i = 0; i < (size_t)said->count; i++) {
        if (gw_dtype_is_float(dtype)) {
            double a = read_number(total, dtype, i);
            double b = read_number(more, dtype, i);
            double all[] = {[ncclSum] = a + b,
                            [ncclProd] = a * b,
                            [ncclMax] = fmax(a, b),
                            [ncclMin] = fmin(a, b)};
            write_number(total, dtype, i, all[said->operation]);
            continue;
        }
        int64_t a = read_integer(total, dtype, i);
        int64_t b = read_integer(more, dtype, i);
        int64_t all[] = {[ncclSum] = a + b,
                         [ncclProd] = a * b,
                         [ncclMax] = a > b ? a : b,
                         [ncclMin] = a < b ? a : b};
        memcpy(total + i * element_size(dtype), &all[said->operation], element_size(dtype));
    }
}

static size_t bytes_of(const call *each)
{
    return (size_t)each->said.count * element_size(dtype_of(&each->said));
}

static void give(ncclComm_t comm, call *each)
{
    for (int rank = 0; rank < comm->size; rank++) {
        if (each->gives[rank])
            post(comm, rank, comm->given[rank]++, &each->said,
                 double_reach(comm->gpu, each->from, 0, bytes_of(each)), bytes_of(each));
        if (each->takes[rank])
            each->numbers[rank] = comm->taken[rank]++;
    }
}

static void take(ncclComm_t comm, const call *each)
{
    char *more = malloc(bytes_of(each));
    for (int rank = 0, taken = 0; more && rank < comm->size; rank++) {
        if (!each->takes[rank])
            continue;
        char *total = double_reach(comm->gpu, each->to, 0, bytes_of(each));
        path place = path_of(comm, rank, comm->rank, each->numbers[rank]);
        fetch(place, &each->said, taken ? more : total, bytes_of(each));
        remove(place.text);
        if (taken++)
            combine(&each->said, total, more);
    }
    free(more);
}

static bool exchange(int gpu, void *data)
{
    (void)gpu;
    batch *self = data;
    ncclComm_t comm = self->comm;
    if (comm->is_closed || gpu_double.stalls_in_nccl)
        return comm->is_closed;
    for (int rank = 0; rank < comm->size; rank++) {
        if (access(path_of(comm, rank, ABORTION, 0).text, F_OK) == 0)
            return true;
    }
    for (size_t i = 0; !self->has_given && i < self->count; i++)
        give(comm, &self->calls[i]);
    self->has_given = true;
    for (const call *each = self->calls; each < self->calls + self->count; each++) {
        for (int rank = 0; rank < comm->size; rank++) {
            if (each->takes[rank] &&
                access(path_of(comm, rank, comm->rank, each->numbers[rank]).text, F_OK))
                return false;
        }
    }
    for (size_t i = 0; i < self->count; i++)
        take(comm, &self->calls[i]);
    comm->is_busy = false;
    return true;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    char here[NCCL_UNIQUE_ID_BYTES - sizeof "/nccl-XXXXXX"];
    double_expect_no_signals();
    if (double_fails(__func__) || !getcwd(here, sizeof here))
        return ncclSystemError;
    snprintf(uniqueId->internal, sizeof uniqueId->internal, "%s/nccl-XXXXXX", here);
    return mkdtemp(uniqueId->internal) ? ncclSuccess : ncclSystemError;
}

typedef struct greeting {
    char text[64];
} greeting;

static greeting greeting_of(ncclComm_t comm)
{
    greeting own = {{0}};
    const char *host = getenv("NCCL_HOSTID");
    snprintf(own.text, sizeof own.text, "%d of %s", comm->gpu, host ? host : "this host");
    return own;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config)
{
    double_expect_no_signals();
    if (double_fails(__func__))
        return ncclSystemError;
    ncclComm_t made = calloc(1, sizeof *made);
    if (!made || config->blocking || nranks > MOST_RANKS)
        double_fault("the communicator would block, or is too large");
    double_lock();
    *made = (struct ncclComm){newest, .rank = rank, .size = nranks, .gpu = double_current_gpu(),
                              .looks_left = LOOKS_IN_PROGRESS};
    memcpy(made->folder, commId.internal, sizeof made->folder);
    *comm = newest = made;
    if (!gpu_double.stalls_in_nccl)
        post(made, GREETING, 0, &(terms){0}, greeting_of(made).text, sizeof(greeting));
    gpu_double.communicators++;
    double_unlock(cudaSuccess);
    return ncclInProgress;
}

static ncclResult_t meet(ncclComm_t comm)
{
    for (int rank = 0; rank < comm->size; rank++) {
        greeting theirs;
        if (access(path_of(comm, rank, GREETING, 0).text, F_OK))
            return ncclInProgress;
        fetch(path_of(comm, rank, GREETING, 0), &(terms){0}, &theirs, sizeof theirs);
        if (rank != comm->rank && strcmp(theirs.text, greeting_of(comm).text) == 0)
            return ncclInvalidUsage;
    }
    comm->has_met = true;
    return ncclSuccess;
}

/* A group's kernel gets on its stream only once that is no longer in progress. */
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    double_lock();
    if (comm->is_closed)
        double_fault("the communicator is closed");
    *asyncError = comm->has_met ? ncclSuccess : meet(comm);
    if (*asyncError == ncclSuccess && comm->looks_left && --comm->looks_left)
        *asyncError = ncclInProgress;
    if (*asyncError == ncclSuccess && comm->unissued.count) {
        *(batch *)double_queue(comm->unissued.stream, exchange, sizeof(batch)) = comm->unissued;
        comm->unissued.count = 0;
    }
    *asyncError = double_fails(__func__) ? ncclRemoteError : *asyncError;
    double_unlock(cudaSuccess);
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void)
{
    if (group || !(group = calloc(1, sizeof *group)))
        double_fault("the last group was not ended");
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    if (gpu_double.dies_in_nccl)
        raise(SIGKILL);
    if (group->comm) {
        group->comm->unissued = *group;
        group->comm->is_busy = true;
        group->comm->looks_left = LOOKS_IN_PROGRESS;
    }
    free(group);
    group = NULL;
    return ncclInProgress;
}

/* Either rank may be all of them, or none. */
enum { ALL = -1, NONE = -2 };

static ncclResult_t add(ncclComm_t comm, cudaStream_t stream, terms said, const void *from,
                        void *to, int taker, int giver)
{
    if (!group || group->count == MOST_CALLS || !comm->has_met || comm->looks_left ||
        comm->is_closed || comm->gpu != double_current_gpu())
        double_fault("the communicator is not ready for a call");
    if (double_fails("ncclCall"))
        return ncclInternalError;
    call *added = &group->calls[group->count++];
    *added = (call){said, from, .to = to};
    for (int rank = 0; rank < comm->size; rank++) {
        added->gives[rank] = taker == ALL || taker == rank;
        added->takes[rank] = giver == ALL || giver == rank;
    }
    group->comm = comm;
    group->stream = stream;
    gpu_double.nccl_calls++;
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream)
{
    return add(comm, stream, (terms){false, true, ALL, (int64_t)count, datatype, op}, sendbuff,
               recvbuff, ALL, ALL);
}

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    return add(comm, stream, (terms){false, true, root, (int64_t)count, datatype, op}, sendbuff,
               recvbuff, root, comm->rank == root ? ALL : NONE);
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream)
{
    return add(comm, stream, (terms){false, false, root, (int64_t)count, datatype, 0}, sendbuff,
               recvbuff, comm->rank == root ? ALL : NONE, root);
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return add(comm, stream, (terms){true, false, 0, (int64_t)count, datatype, 0}, sendbuff, NULL,
               peer, NONE);
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return add(comm, stream, (terms){true, false, 0, (int64_t)count, datatype, 0}, NULL, recvbuff,
               NONE, peer);
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    double_lock();
    if (comm->is_closed)
        double_fault("the communicator is aborted twice");
    comm->is_closed = true;
    if (comm->is_busy) /* which lets the others finish, with what they have */
        post(comm, ABORTION, 0, &(terms){0}, "", 0);
    gpu_double.communicators--;
    double_unlock(cudaSuccess);
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclInvalidUsage ? "invalid usage" : "unhandled system error";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return "";
}

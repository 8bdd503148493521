/* The kernels' own bodies, run one lane at a time. A lane that comes to one of its team's sums is
 * stopped there. Once all have, each starts again, and this time gets past it. */
#include "tests/gpu/double/parts.h"

#include <setjmp.h>
#include <stdalign.h>

static int running_gpu;

static inline void *element(const void *first, size_t index, size_t size)
{
    if ((uintptr_t)first % (size < sizeof(double) ? size : sizeof(double)))
        double_fault("%p is not aligned for %zu bytes", first, size);
    return double_reach(running_gpu, first, index * size, size);
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a type cannot have them */
#define AT(type, pointer, index) (*(type *)element(pointer, (size_t)(index), sizeof(type)))

#include "kernels/cuda/bodies/all.h"

enum { MOST_MEETINGS = 8 };

typedef struct meeting {
    double real;
    int64_t integer;
    unsigned arrivals;
} meeting;

static struct {
    meeting all[MOST_MEETINGS];
    size_t over, reached; /* those that all lanes have had, and that this one has come to */
    jmp_buf stop;
} meetings;

static const meeting *meet(gw_team team, meeting own, bool is_sum)
{
    if (meetings.reached >= MOST_MEETINGS)
        double_fault("a team meets too often");
    meeting *next = &meetings.all[meetings.reached++];
    if (meetings.reached <= meetings.over)
        return next;
    if (team.lanes == 1) {
        *next = own;
        return next;
    }
    if (next->arrivals) {
        own.real = is_sum ? own.real + next->real : fmax(own.real, next->real);
        int64_t larger = own.integer > next->integer ? own.integer : next->integer;
        own.integer = is_sum ? own.integer + next->integer : larger;
    }
    own.arrivals = next->arrivals + 1;
    *next = own;
    longjmp(meetings.stop, 1);
}

GW_INLINE double team_sum_real(gw_team team, double own)
{
    return meet(team, (meeting){.real = own}, true)->real;
}

GW_INLINE int64_t team_sum_integer(gw_team team, int64_t own)
{
    return meet(team, (meeting){.integer = own}, true)->integer;
}

GW_INLINE double team_max_real(gw_team team, double own)
{
    return meet(team, (meeting){.real = own}, false)->real;
}

GW_INLINE int64_t team_max_integer(gw_team team, int64_t own)
{
    return meet(team, (meeting){.integer = own}, false)->integer;
}

typedef struct kernel {
    void (*body)(const void *job, gw_team team);
    size_t job_size;
} kernel;

#define GW_CUDA_ENTRY(name, arguments)                                                             \
    static void run_##name(const void *job, gw_team team)                                          \
    {                                                                                              \
        name(job, team);                                                                           \
    }                                                                                              \
    static const kernel name##_kernel = {run_##name, sizeof(arguments)};
GW_CUDA_ENTRIES
#undef GW_CUDA_ENTRY

#define GW_CUDA_ENTRY(name, arguments) &name##_kernel,
const void *const gw_cuda_kernels[GW_CUDA_ENTRY_COUNT] = {GW_CUDA_ENTRIES};

typedef struct launch {
    const kernel *code;
    size_t blocks, items;
    unsigned shift;
    alignas(max_align_t) char job[];
} launch;

static void run_lane(const launch *self, gw_team team)
{
    meetings.reached = 0;
    if (!setjmp(meetings.stop))
        self->code->body(self->job, team);
}

/* The first lane goes last, since it may write what the others read. */
static void run_team(const launch *self, size_t block, unsigned first_thread)
{
    unsigned lanes = 1U << self->shift;
    for (meetings.over = 0; meetings.over < MOST_MEETINGS; meetings.over++) {
        meeting *next = &meetings.all[meetings.over];
        next->arrivals = 0;
        for (unsigned lane = lanes; lane-- > 0;)
            run_lane(self, team_of(block, first_thread + lane, self->shift));
        if (!next->arrivals)
            return;
        if (next->arrivals != lanes)
            double_fault("only %u of %u lanes came to a meeting", next->arrivals, lanes);
    }
}

/* From the last item to the first, so that none can count on those before it. */
static bool run(int gpu, void *data)
{
    const launch *self = data;
    running_gpu = gpu;
    for (size_t block = self->blocks; block-- > 0;) {
        for (unsigned thread = GW_CUDA_BLOCK; thread;) {
            thread -= 1U << self->shift;
            gw_team team = team_of(block, thread, self->shift);
            meetings.over = meetings.reached = 0;
            if (team.item < self->items && team.lanes == 1)
                self->code->body(self->job, team);
            else if (team.item < self->items)
                run_team(self, block, thread);
        }
    }
    return true;
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream)
{
    enum { MOST_ARGUMENT_BYTES = 4096 - 2 * sizeof(size_t) };
    cudaError_t status = double_enter(__func__);
    const kernel *code = func;
    unsigned lanes = 1U << *(unsigned *)args[2];
    if (!gridDim.x || blockDim.x != GW_CUDA_BLOCK || sharedMem ||
        code->job_size > MOST_ARGUMENT_BYTES ||
        (lanes != 1 && lanes != GW_CUDA_WARP && lanes != GW_CUDA_BLOCK))
        double_fault("no GPU would take this launch");
    if (status != cudaSuccess)
        return double_unlock(status);
    launch *queued = double_queue(stream, run, sizeof *queued + code->job_size);
    *queued = (launch){code, gridDim.x, *(size_t *)args[1], *(unsigned *)args[2]};
    memcpy(queued->job, args[0], code->job_size);
    gpu_double.launches++;
    return double_unlock(status);
}

/* Streams, whose work is done only when someone waits for it, and events. */
#include "tests/gpu/double/parts.h"

#include <stdalign.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

enum { LONGEST_QUEUE = 1024 };

typedef struct queued {
    STAILQ_ENTRY(queued) in_stream;
    double_work *work;
    alignas(max_align_t) char data[];
} queued;

/* It is never freed, since an event may still point at it. */
struct CUstream_st {
    struct CUstream_st *older;
    int gpu;
    bool is_destroyed, was_asked;
    size_t queued, done;
    STAILQ_HEAD(, queued) work;
};

struct CUevent_st {
    int gpu;
    bool was_asked;
    cudaStream_t stream;
    size_t position;
};

static cudaStream_t newest;

static bool advance(cudaStream_t stream, size_t position)
{
    for (; stream && stream->done < position; stream->done++) {
        queued *next = STAILQ_FIRST(&stream->work);
        if (!next->work(stream->gpu, next->data))
            return false;
        STAILQ_REMOVE_HEAD(&stream->work, in_stream);
        free(next);
    }
    return true;
}

int double_gpu_of(cudaStream_t stream)
{
    if (!stream || stream->is_destroyed)
        double_fault("the stream is the default one, or is destroyed");
    return stream->gpu;
}

void *double_queue(cudaStream_t stream, double_work *work, size_t size)
{
    queued *added = calloc(1, sizeof *added + size);
    if (!added || double_gpu_of(stream) != double_current_gpu())
        double_fault("the stream is not of the thread's GPU, or memory is short");
    if (stream->queued - stream->done > LONGEST_QUEUE)
        advance(stream, stream->queued - LONGEST_QUEUE);
    added->work = work;
    STAILQ_INSERT_TAIL(&stream->work, added, in_stream);
    stream->queued++;
    stream->was_asked = false;
    return added->data;
}

static cudaError_t await(cudaError_t status, cudaStream_t stream, size_t position)
{
    gpu_double.waits += stream && stream->done < position;
    while (status == cudaSuccess && !advance(stream, position)) {
        double_unlock(status);
        usleep(1000);
        double_lock();
    }
    return double_unlock(status);
}

/* The first time, nothing has happened yet. */
static cudaError_t look(cudaError_t status, cudaStream_t stream, size_t position, bool *was_asked)
{
    bool is_done = status != cudaSuccess || !stream || stream->done >= position ||
                   (*was_asked && advance(stream, position));
    *was_asked = true;
    return double_unlock(is_done ? status : cudaErrorNotReady);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned int flags)
{
    cudaError_t status = double_enter(__func__);
    if (status != cudaSuccess)
        return double_unlock(status);
    cudaStream_t made = calloc(1, sizeof *made);
    if (!made || flags != cudaStreamNonBlocking)
        double_fault("the stream would wait for the default one");
    *made = (struct CUstream_st){newest, .gpu = double_current_gpu()};
    STAILQ_INIT(&made->work);
    *pStream = newest = made;
    gpu_double.streams++;
    return double_unlock(status);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    double_lock();
    double_gpu_of(stream);
    stream->is_destroyed = true;
    gpu_double.streams--;
    return double_unlock(cudaSuccess);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    cudaError_t status = double_enter(__func__);
    return await(status, stream, stream->queued);
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    cudaError_t status = double_enter(__func__);
    return look(status, stream, stream->queued, &stream->was_asked);
}

static bool follow(int gpu, void *data)
{
    (void)gpu;
    const struct CUevent_st *event = data;
    return advance(event->stream, event->position);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags)
{
    (void)flags;
    cudaError_t status = double_enter(__func__);
    if (status == cudaSuccess)
        *(cudaEvent_t)double_queue(stream, follow, sizeof *event) = *event;
    return double_unlock(status);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags)
{
    (void)flags;
    cudaError_t status = double_enter(__func__);
    if (status == cudaSuccess && (*event = calloc(1, sizeof **event))) {
        (*event)->gpu = double_current_gpu();
        gpu_double.events++;
    }
    return double_unlock(status);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    cudaError_t status = double_enter(__func__);
    if (event->gpu != double_gpu_of(stream))
        double_fault("the event and the stream are of different GPUs");
    if (status == cudaSuccess)
        *event = (struct CUevent_st){event->gpu, false, stream, stream->queued};
    return double_unlock(status);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    cudaError_t status = double_enter(__func__);
    return await(status, event->stream, event->position);
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    cudaError_t status = double_enter(__func__);
    return look(status, event->stream, event->position, &event->was_asked);
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    free(event);
    gpu_double.events--;
    return cudaSuccess;
}

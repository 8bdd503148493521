#include "kernels/cuda/staging.h"

#include "kernels/cuda/pinned.h"

enum { PIECE = 1 << 20, MOST_PIECES = 16 };

static gw_gpu *gpu_of(const gw_buffer *buffer)
{
    return gw_is_gpu((gw_device)buffer->device) ? gw_gpu_at((gw_device)buffer->device) : NULL;
}

void gw_gpu_write(const gw_buffer *to, size_t offset, const char *bytes, size_t length)
{
    gw_gpu *gpu = gpu_of(to);
    for (size_t done = 0; done < length && !gpu->has_failed; done += PIECE) {
        size_t size = gw_smaller(PIECE, length - done);
        gw_pinned *room = gw_pinned_take(gpu, size);
        const char *from = room ? memcpy(room->bytes, bytes + done, size) : bytes + done;
        GW_GPU_DO(gpu, NULL, copy, GW_CUDA_WORK, to->bytes + offset + done, from, size);
        if (room)
            gw_pinned_return(gpu, room, GW_CUDA_WORK);
        else /* the program may have pinned them */
            gw_gpu_finish(gpu, GW_CUDA_WORK, NULL);
    }
}

static bool have_follow(gw_gpu *follower, gw_gpu *leader)
{
    gw_cuda_event *event = NULL;
    bool is_done = GW_GPU_DO(leader, NULL, mark, GW_CUDA_WORK, &event) &&
                   GW_GPU_DO(follower, NULL, follow, event);
    leader->cuda->forget(leader->handle, event);
    return is_done;
}

/* The source's GPU waits too, since its next work may overwrite the bytes. */
static void copy_between(gw_buffer *to, const gw_buffer *from, gw_error *error)
{
    gw_gpu *here = gpu_of(to);
    gw_gpu *there = gpu_of(from);
    if (have_follow(here, there) &&
        GW_GPU_DO(here, error, copy_between, to->bytes, there->handle, from->bytes, to->size))
        have_follow(there, here);
}

bool gw_gpu_copy(gw_buffer *to, const gw_buffer *from, gw_error *error)
{
    gw_gpu *here = gpu_of(to);
    gw_gpu *there = gpu_of(from);
    if (!to->size)
        return true;
    if (!there)
        gw_gpu_write(to, 0, from->bytes, to->size);
    else if (here && here != there)
        copy_between(to, from, error);
    else if (GW_GPU_DO(there, error, copy, GW_CUDA_WORK, to->bytes, from->bytes, to->size) && !here)
        gw_gpu_finish(there, GW_CUDA_WORK, error);
    return (!there || gw_gpu_check(there, GW_CUDA_DONE, error)) &&
           (!here || gw_gpu_check(here, GW_CUDA_DONE, error)) && error->status == GW_OK;
}

typedef struct download {
    gw_buffer buffer;
    gw_gpu *gpu;
    gw_buffer *origin; /* held until all of it has come, so that nothing writes to it */
    gw_pinned *room;
    size_t piece_size, arrived;
    gw_cuda_event *pieces[MOST_PIECES];
} download;

static bool await_bytes(gw_buffer *buffer, size_t end)
{
    download *self = (download *)buffer;
    if (end <= self->arrived)
        return true;
    size_t piece = (end - 1) / self->piece_size;
    if (!GW_GPU_DO(self->gpu, NULL, check, self->pieces[piece], true))
        return false;
    self->arrived = (piece + 1) * self->piece_size;
    if (self->arrived >= buffer->size) {
        gw_object_release(self->origin);
        self->origin = NULL;
    }
    return true;
}

static void destroy_download(void *data)
{
    download *self = data;
    gw_gpu *gpu = self->gpu;
    gw_pinned_return(gpu, self->room, GW_CUDA_DOWNLOADS);
    for (size_t i = 0; i < MOST_PIECES && self->pieces[i]; i++) {
        if (self->origin)
            GW_GPU_DO(gpu, NULL, follow, self->pieces[i]);
        gpu->cuda->forget(gpu->handle, self->pieces[i]);
    }
    gw_object_release(self->origin);
}

static bool start_pieces(download *self)
{
    size_t size = self->buffer.size;
    self->piece_size = ((size - 1) / MOST_PIECES / PIECE + 1) * PIECE;
    for (size_t i = 0, done = 0; done < size; i++, done += self->piece_size) {
        if (!GW_GPU_DO(self->gpu, NULL, copy, GW_CUDA_DOWNLOADS, self->room->bytes + done,
                       self->origin->bytes + done, gw_smaller(self->piece_size, size - done)) ||
            !GW_GPU_DO(self->gpu, NULL, mark, GW_CUDA_DOWNLOADS, &self->pieces[i]))
            return false;
    }
    return await_bytes(&self->buffer, 1);
}

static gw_buffer *download_whole(const gw_buffer *from, gw_error *error)
{
    gw_buffer *whole = gw_buffer_create(from->size);
    if (whole && gw_gpu_copy(whole, from, error))
        return whole;
    gw_error_no_memory(error);
    gw_object_release(whole);
    return NULL;
}

gw_buffer *gw_gpu_stage(gw_buffer *from, gw_error *error)
{
    gw_gpu *gpu = gpu_of(from);
    if (!gw_gpu_finish(gpu, GW_CUDA_WORK, error))
        return NULL;
    gw_pinned *room = gw_pinned_take(gpu, from->size);
    gw_pinned_trim(gpu, GW_MOST_PINNED_CACHED);
    download *self = room ? gw_object_create(sizeof *self, destroy_download) : NULL;
    if (!self) {
        if (room)
            gw_pinned_return(gpu, room, GW_CUDA_DOWNLOADS);
        return download_whole(from, error);
    }
    self->buffer.size = from->size;
    self->buffer.bytes = room->bytes;
    self->buffer.await = await_bytes;
    self->gpu = gpu;
    self->origin = gw_object_retain(from);
    self->room = room;
    if (start_pieces(self))
        return &self->buffer;
    gw_gpu_check(gpu, GW_CUDA_DONE, error);
    gw_object_release(self);
    return NULL;
}

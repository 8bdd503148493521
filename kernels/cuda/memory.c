#include "kernels/cuda/memory.h"

#include "base/options.h"
#include "base/text.h"
#include "kernels/cuda/pinned.h"
#include "kernels/device.h"

#include <sys/queue.h>

enum {
    ALIGNMENT = 256,
    SMALLEST_BLOCK = 512,
    LARGEST_ROUNDED = 64 << 20, /* past this a quarter is too much to waste */
    DRIVERS_PAGE = 2 << 20,
    PATIENCE_MS = 2000,
};

typedef struct block {
    LIST_ENTRY(block) among_all, in_class;
    char *address;
    size_t capacity, class;
    size_t used;            /* 0 in the cache */
    gw_gpu_allocator maker; /* zeros for the library's */
    char label[64];
} block;

typedef struct figures {
    size_t used, peak, reserved, cached, requests, hits;
} figures;

typedef struct store {
    pthread_mutex_t lock;
    gw_gpu_allocator allocator;
    figures now;
    LIST_HEAD(, block) all, classes[GW_SIZE_CLASSES];
} store;

typedef struct tenancy {
    gw_buffer buffer;
    block *place;
} tenancy;

static store stores[GW_MAX_GPUS];

static store *store_of(const gw_gpu *gpu)
{
    return &stores[gw_gpu_number(gpu->device)];
}

/* With the lock held. */
static void strike_off(store *self, block *gone)
{
    LIST_REMOVE(gone, among_all);
    self->now.reserved -= gone->capacity;
}

static void return_to_maker(gw_gpu *gpu, block *gone)
{
    gone->maker.release(gone->address, gone->capacity, gw_gpu_number(gpu->device),
                        gpu->cuda->stream(gpu->handle), gone->maker.data);
    free(gone);
}

static void vacate(void *buffer)
{
    gw_gpu *gpu = gw_gpu_at((gw_device)((gw_buffer *)buffer)->device);
    store *self = store_of(gpu);
    block *place = ((tenancy *)buffer)->place;
    bool is_cached = !place->maker.release;
    pthread_mutex_lock(&self->lock);
    self->now.used -= place->used;
    place->used = 0;
    if (is_cached) {
        LIST_INSERT_HEAD(&self->classes[place->class], place, in_class);
        self->now.cached += place->capacity;
    } else {
        strike_off(self, place);
    }
    pthread_mutex_unlock(&self->lock);
    if (!is_cached)
        return_to_maker(gpu, place);
}

static bool drop_cache(gw_gpu *gpu)
{
    store *self = store_of(gpu);
    LIST_HEAD(, block) dropped = {NULL};
    pthread_mutex_lock(&self->lock);
    for (size_t class = 0; class < GW_SIZE_CLASSES; class ++) {
        for (block *spare; (spare = LIST_FIRST(&self->classes[class]));) {
            LIST_REMOVE(spare, in_class);
            strike_off(self, spare);
            LIST_INSERT_HEAD(&dropped, spare, in_class);
        }
    }
    self->now.cached = 0;
    pthread_mutex_unlock(&self->lock);
    if (LIST_EMPTY(&dropped))
        return false;
    gw_gpu_finish(gpu, GW_CUDA_WORK, NULL);
    for (block *spare = LIST_FIRST(&dropped), *next; spare; spare = next) {
        next = LIST_NEXT(spare, in_class);
        GW_GPU_DO(gpu, NULL, release, false, spare->address);
        free(spare);
    }
    return true;
}

bool gw_gpu_drop_cache(gw_gpu *gpu)
{
    struct timespec limit = gw_timespec(gw_wall_clock() + PATIENCE_MS * GW_MILLISECOND);
    if (pthread_rwlock_timedwrlock(&gpu->freeing, &limit) != 0)
        return false;
    bool had_any = drop_cache(gpu);
    pthread_rwlock_unlock(&gpu->freeing);
    return had_any;
}

/* With the lock held. */
static void occupy(store *self, block *place, size_t size, const gw_scope *scope)
{
    place->used = size;
    gw_text_copy(place->label, sizeof place->label, scope->modes ? scope->modes->label : "");
    self->now.used += size;
    self->now.peak = self->now.used > self->now.peak ? self->now.used : self->now.peak;
}

/* Gives what a new block would have to be, if it returns none. */
static block *take_cached(store *self, size_t size, const gw_scope *scope, block *wanted)
{
    pthread_mutex_lock(&self->lock);
    *wanted = (block){.maker = self->allocator, .capacity = size};
    self->now.requests++;
    block *found = NULL;
    if (!wanted->maker.allocate) {
        wanted->class =
            gw_size_class(size > SMALLEST_BLOCK ? size : SMALLEST_BLOCK, &wanted->capacity);
        if (size > LARGEST_ROUNDED)
            wanted->capacity = (size + DRIVERS_PAGE - 1) / DRIVERS_PAGE * DRIVERS_PAGE;
        found = LIST_FIRST(&self->classes[wanted->class]);
    }
    while (found && found->capacity < size)
        found = LIST_NEXT(found, in_class);
    if (found) {
        LIST_REMOVE(found, in_class);
        self->now.cached -= found->capacity;
        self->now.hits++;
        occupy(self, found, size, scope);
    }
    pthread_mutex_unlock(&self->lock);
    return found;
}

static gw_cuda_result ask_for(gw_gpu *gpu, block *wanted)
{
    void *address = NULL;
    gw_cuda_result result = GW_CUDA_NO_MEMORY;
    if (!wanted->maker.allocate)
        result = gpu->cuda->allocate(gpu->handle, false, wanted->capacity, &address);
    else if ((address = wanted->maker.allocate(wanted->capacity, gw_gpu_number(gpu->device),
                                               gpu->cuda->stream(gpu->handle), wanted->maker.data)))
        result = GW_CUDA_DONE;
    wanted->address = address;
    return result;
}

static figures figures_of(store *self)
{
    pthread_mutex_lock(&self->lock);
    figures now = self->now;
    pthread_mutex_unlock(&self->lock);
    return now;
}

size_t gw_gpu_used_bytes(const gw_gpu *gpu)
{
    return figures_of(store_of(gpu)).used;
}

static void report_shortage(gw_scope *scope, gw_gpu *gpu, size_t size, const block *wanted)
{
    const double mib = 1 << 20;
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    if (GW_GPU_DO(gpu, &scope->error, measure, &free_bytes, &total_bytes))
        gw_fail(scope, GW_ERR_NO_MEMORY,
                "%s is out of memory: %s refused %zu bytes, this process's tensors have %.1f MiB, "
                "and %.1f of %.1f MiB are free",
                GW_SHOW_DEVICE(gpu->device),
                wanted->maker.allocate ? "the program's allocator" : "the driver", size,
                (double)gw_gpu_used_bytes(gpu) / mib, (double)free_bytes / mib,
                (double)total_bytes / mib);
}

static block *take_new(gw_scope *scope, gw_gpu *gpu, size_t size, const block *wanted)
{
    block *made = malloc(sizeof *made);
    if (!made)
        return gw_scope_no_memory(scope);
    *made = *wanted;
    gw_cuda_result result = ask_for(gpu, made);
    if (result == GW_CUDA_NO_MEMORY && gw_gpu_drop_cache(gpu))
        result = ask_for(gpu, made);
    if (result != GW_CUDA_DONE) {
        if (result == GW_CUDA_NO_MEMORY)
            report_shortage(scope, gpu, size, wanted);
        else
            gw_gpu_check(gpu, result, &scope->error);
        free(made);
        return NULL;
    }
    if (made->maker.allocate && (uintptr_t)made->address % ALIGNMENT) {
        return_to_maker(gpu, made);
        gw_fail(scope, GW_ERR_INVALID,
                "the program's allocator gave a block that is not aligned to %d bytes", ALIGNMENT);
        return NULL;
    }
    store *self = store_of(gpu);
    pthread_mutex_lock(&self->lock);
    LIST_INSERT_HEAD(&self->all, made, among_all);
    self->now.reserved += made->capacity;
    occupy(self, made, size, scope);
    pthread_mutex_unlock(&self->lock);
    return made;
}

gw_buffer *gw_gpu_allocate(gw_scope *scope, gw_device device, size_t size)
{
    static max_align_t nothing; /* which no kernel reads */
    gw_gpu *gpu = gw_gpu_open(device, &scope->error);
    if (!gpu || !gw_gpu_check(gpu, GW_CUDA_DONE, &scope->error))
        return NULL;
    tenancy *made = gw_object_create(sizeof *made, NULL);
    if (!made)
        return gw_scope_no_memory(scope);
    made->buffer.size = size;
    made->buffer.device = (int)device;
    made->buffer.bytes = (char *)&nothing;
    if (!size)
        return &made->buffer;
    block wanted;
    if (!(made->place = take_cached(store_of(gpu), size, scope, &wanted)) &&
        !(made->place = take_new(scope, gpu, size, &wanted))) {
        gw_object_release(made);
        return NULL;
    }
    made->buffer.bytes = made->place->address;
    made->buffer.object.destroy = vacate;
    return &made->buffer;
}

static void put_size(gw_row *map, const char *name, size_t number)
{
    gw_row_put(map, name, gw_int(map->scope, (int64_t)number));
}

gw_value *gw_gpu_memory(gw_scope *scope, const char *device)
{
    gw_gpu *gpu = gw_gpu_named(scope, device);
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    if (!gpu || !GW_GPU_DO(gpu, &scope->error, measure, &free_bytes, &total_bytes))
        return NULL;
    figures now = figures_of(store_of(gpu));
    gw_row map = {.scope = scope};
    put_size(&map, "used_bytes", now.used);
    put_size(&map, "peak_used_bytes", now.peak);
    put_size(&map, "reserved_bytes", now.reserved);
    put_size(&map, "cached_bytes", now.cached);
    put_size(&map, "requests", now.requests);
    put_size(&map, "cache_hits", now.hits);
    put_size(&map, "pinned_bytes", gw_pinned_bytes(gpu));
    put_size(&map, "free_bytes", free_bytes);
    put_size(&map, "total_bytes", total_bytes);
    return gw_map(scope, gw_row_args(&map));
}

gw_value *gw_gpu_snapshot(gw_scope *scope, const char *device)
{
    gw_gpu *gpu = gw_gpu_named(scope, device);
    if (!gpu)
        return NULL;
    store *self = store_of(gpu);
    gw_row blocks = {.scope = scope};
    pthread_mutex_lock(&self->lock);
    for (const block *each = LIST_FIRST(&self->all); each; each = LIST_NEXT(each, among_all)) {
        gw_row map = {.scope = scope};
        put_size(&map, "address", (uintptr_t)each->address);
        put_size(&map, "bytes", each->capacity);
        put_size(&map, "used_bytes", each->used);
        gw_row_put(&map, "label", gw_string(scope, each->label));
        gw_row_add(&blocks, gw_map(scope, gw_row_args(&map)));
    }
    pthread_mutex_unlock(&self->lock);
    return gw_list(scope, gw_row_args(&blocks));
}

void gw_gpu_empty_cache(gw_scope *scope, const char *device)
{
    gw_gpu *gpu = gw_gpu_named(scope, device);
    if (!gpu)
        return;
    gw_gpu_drop_cache(gpu);
    gw_pinned_trim(gpu, 0);
    gw_gpu_check(gpu, GW_CUDA_DONE, &scope->error);
}

void gw_gpu_set_allocator(gw_scope *scope, const char *device, const gw_gpu_allocator *allocator)
{
    gw_gpu *gpu = gw_gpu_named(scope, device);
    gw_gpu_allocator given = {.size = sizeof given};
    if (!gpu || !gw_options_read(&given, allocator, "GW_GPU_ALLOCATOR", &scope->error))
        return;
    if (allocator && (!given.allocate || !given.release)) {
        gw_fail(scope, GW_ERR_INVALID, "an allocator needs both .allocate and .release");
        return;
    }
    store *self = store_of(gpu);
    pthread_mutex_lock(&self->lock);
    self->allocator = given;
    pthread_mutex_unlock(&self->lock);
    gw_gpu_drop_cache(gpu);
}

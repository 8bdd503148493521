#include "base/buffer.h"

#include "base/heap.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

enum {
    ALIGNMENT = 64,
    SMALLEST_POOLED = 16 << 10, /* malloc does well below this */
    LARGEST_POOLED = 512 << 20,
    HUGE_PAGE = 2 << 20,
    POOLED_BYTES = 256 << 20, /* or two blocks, if they are larger */
    POOLED_MS = 2000,
    CLASSES_PER_DOUBLING = 4,
};

/* The first bytes of a free block. */
typedef struct spare {
    TAILQ_ENTRY(spare) by_age;
    LIST_ENTRY(spare) in_class;
    size_t capacity;
    gw_time since;
} spare;

static struct {
    pthread_mutex_t lock;
    TAILQ_HEAD(, spare) by_age;
    LIST_HEAD(, spare) classes[GW_SIZE_CLASSES];
    size_t bytes;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .by_age = TAILQ_HEAD_INITIALIZER(pool.by_age)};

size_t gw_size_class(size_t size, size_t *capacity)
{
    size_t shift = (size_t)(63 - __builtin_clzll(size - 1)) - 2;
    size_t steps = ((size - 1) >> shift) + 1;
    *capacity = steps << shift;
    return shift * CLASSES_PER_DOUBLING + steps - CLASSES_PER_DOUBLING;
}

/* Huge pages are quicker to touch, and far quicker to free. */
static void *create_block(size_t capacity)
{
    if (capacity < HUGE_PAGE)
        return aligned_alloc(ALIGNMENT, capacity);
    void *block = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return NULL;
    madvise(block, capacity, MADV_HUGEPAGE);
    return block;
}

static void destroy_block(void *block, size_t capacity)
{
    ASAN_UNPOISON_MEMORY_REGION(block, capacity);
    if (capacity < HUGE_PAGE)
        free(block);
    else
        munmap(block, capacity);
}

/* With the lock held. */
static void remove_spare(spare *block)
{
    TAILQ_REMOVE(&pool.by_age, block, by_age);
    LIST_REMOVE(block, in_class);
    pool.bytes -= block->capacity;
}

/* Frees the oldest, down to so many bytes and none from before that time. It is called with the
 * lock held, and lets go of it meanwhile. */
static void shrink(size_t most_bytes, gw_time earliest)
{
    for (spare *oldest; (oldest = TAILQ_FIRST(&pool.by_age)) &&
                        (pool.bytes > most_bytes || oldest->since < earliest);) {
        remove_spare(oldest);
        pthread_mutex_unlock(&pool.lock);
        destroy_block(oldest, oldest->capacity);
        pthread_mutex_lock(&pool.lock);
    }
}

static void *take_block(size_t size)
{
    size_t capacity;
    size_t class = gw_size_class(size, &capacity);
    pthread_mutex_lock(&pool.lock);
    void *block = LIST_FIRST(&pool.classes[class]);
    if (block)
        remove_spare(block);
    pthread_mutex_unlock(&pool.lock);
    if (!block && !(block = create_block(capacity)))
        return NULL;
    ASAN_POISON_MEMORY_REGION(block, capacity);
    ASAN_UNPOISON_MEMORY_REGION(block, size);
    return block;
}

static void return_block(void *self)
{
    gw_buffer *buffer = self;
    size_t capacity;
    size_t class = gw_size_class(buffer->size, &capacity);
    spare *block = (spare *)buffer->bytes;
    if (capacity > LARGEST_POOLED) {
        destroy_block(block, capacity);
        return;
    }
    *block = (spare){.capacity = capacity, .since = gw_now()};
    ASAN_POISON_MEMORY_REGION(block + 1, capacity - sizeof *block);
    pthread_mutex_lock(&pool.lock);
    TAILQ_INSERT_TAIL(&pool.by_age, block, by_age);
    LIST_INSERT_HEAD(&pool.classes[class], block, in_class);
    pool.bytes += capacity;
    shrink(2 * capacity > POOLED_BYTES ? 2 * capacity : POOLED_BYTES, 0);
    pthread_mutex_unlock(&pool.lock);
}

void gw_buffers_trim(gw_time now)
{
    pthread_mutex_lock(&pool.lock);
    shrink(SIZE_MAX, now - POOLED_MS * GW_MILLISECOND);
    pthread_mutex_unlock(&pool.lock);
}

gw_buffer *gw_buffer_create(size_t size)
{
    bool is_apart = size >= SMALLEST_POOLED;
    if (size > SIZE_MAX / 4)
        return NULL;
    gw_buffer *buffer = gw_allocate(sizeof *buffer + (is_apart ? 0 : ALIGNMENT + size));
    if (!buffer)
        return NULL;
    char *after = (char *)(buffer + 1);
    buffer->bytes = is_apart ? take_block(size) : after + (-(uintptr_t)after & (ALIGNMENT - 1));
    if (!buffer->bytes) {
        gw_free(buffer);
        return NULL;
    }
    gw_object_init(&buffer->object, is_apart ? return_block : NULL);
    buffer->size = size;
    buffer->source = NULL;
    buffer->device = 0;
    buffer->await = NULL;
    return buffer;
}

gw_buffer *gw_buffer_copy(const gw_buffer *original)
{
    gw_buffer *copy = gw_buffer_create(original->size);
    if (!copy)
        return NULL;
#ifdef MADV_POPULATE_WRITE
    size_t into_page = (uintptr_t)copy->bytes % (size_t)getpagesize();
    if (copy->size >= SMALLEST_POOLED) /* one call in place of a fault for each fresh page */
        madvise(copy->bytes - into_page, copy->size + into_page, MADV_POPULATE_WRITE);
#endif
    memcpy(copy->bytes, original->bytes, original->size);
    return copy;
}

static void release_source(void *self)
{
    gw_object_release(((gw_buffer *)self)->source);
}

bool gw_buffer_adopt(gw_buffer *buffer, gw_buffer *source)
{
    bool is_pooled = buffer->object.destroy == return_block;
    bool suits = source->device ? is_pooled || !buffer->object.destroy
                                : is_pooled && (uintptr_t)source->bytes % sizeof(double) == 0;
    if (!suits || buffer->size != source->size)
        return false;
    if (is_pooled)
        return_block(buffer);
    buffer->device = source->device;
    buffer->object.destroy = release_source;
    buffer->source = gw_object_retain(source);
    buffer->bytes = source->bytes;
    return true;
}

gw_buffer *gw_buffer_slice(gw_buffer *whole, size_t offset, size_t size)
{
    gw_buffer *slice = gw_object_create(sizeof *slice, release_source);
    if (slice) {
        slice->size = size;
        slice->bytes = whole->bytes + offset;
        slice->device = whole->device;
        slice->source = gw_object_retain(whole);
    }
    return slice;
}

typedef struct borrowed {
    gw_buffer buffer;
    gw_buffer lender; /* the source, which always has another holder: the program */
    void (*release)(void *owner);
    void *owner;
} borrowed;

static void give_back(void *self)
{
    const borrowed *loan = self;
    if (loan->release)
        loan->release(loan->owner);
}

gw_buffer *gw_buffer_borrow(const void *bytes, size_t size, void (*release)(void *), void *owner)
{
    borrowed *loan = gw_object_create(sizeof *loan, give_back);
    if (!loan) {
        give_back(&(borrowed){.release = release, .owner = owner});
        return NULL;
    }
    atomic_init(&loan->lender.object.holders, 2);
    loan->buffer.size = loan->lender.size = size;
    loan->buffer.bytes = loan->lender.bytes = (char *)bytes;
    loan->buffer.source = &loan->lender;
    loan->release = release;
    loan->owner = owner;
    return &loan->buffer;
}

size_t gw_buffer_extent(const gw_buffer *buffer)
{
    return buffer->source ? gw_buffer_extent(buffer->source) : buffer->size;
}

bool gw_buffer_is_private(const gw_buffer *buffer)
{
    return atomic_load_explicit(&buffer->object.holders, memory_order_acquire) == 1 &&
           (!buffer->source || gw_buffer_is_private(buffer->source));
}

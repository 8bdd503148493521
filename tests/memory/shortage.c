#include "tests/memory/shortage.h"

#include <errno.h>
#include <msgpack.h>
#include <zmq.h>

static shortage *obeyed;

void shortage_obey(shortage *plan)
{
    obeyed = plan;
}

void shortage_begin(shortage *plan, long nth, int64_t milliseconds)
{
    plan->duration = milliseconds * GW_MILLISECOND;
    plan->state = nth;
}

bool shortage_has_struck(const shortage *plan)
{
    return plan->state < 0;
}

bool shortage_end(shortage *plan)
{
    return atomic_exchange(&plan->state, 0) < 0;
}

static bool must_fail(void)
{
    int64_t state = obeyed ? obeyed->state : 0;
    while (state > 0) {
        int64_t next = state > 1 ? state - 1 : -(gw_now() + obeyed->duration);
        if (atomic_compare_exchange_weak(&obeyed->state, &state, next))
            break;
    }
    bool fails = state == 1 || (state < 0 && gw_now() < -state);
    if (fails)
        errno = ENOMEM;
    return fails;
}

/* NOLINTBEGIN(bugprone-*,cert-dcl37-c,cert-dcl51-cpp): the names are the linker's */
#define WRAP(type, name, failure, parameters, arguments)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return must_fail() ? (failure) : __real_##name arguments;                                  \
    }

/* CMakeLists.txt reads the names from these lines. */
WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, gw_allocate, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, NULL, (void *old, size_t size), (old, size))
WRAP(void *, reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
WRAP(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
WRAP(char *, strdup, NULL, (const char *text), (text))
WRAP(bool, msgpack_zone_init, false, (msgpack_zone * zone, size_t size), (zone, size))
WRAP(void *, msgpack_zone_malloc_expand, NULL, (msgpack_zone * zone, size_t size), (zone, size))
WRAP(int, zmq_msg_init_size, -1, (zmq_msg_t * frame, size_t size), (frame, size))
WRAP(int, zmq_msg_init_data, -1,
     (zmq_msg_t * frame, void *bytes, size_t size, zmq_free_fn *release, void *hint),
     (frame, bytes, size, release, hint))
/* NOLINTEND(bugprone-*,cert-dcl37-c,cert-dcl51-cpp) */

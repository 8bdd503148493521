/* Reference counting for everything that scopes own and threads share. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* The first member of every counted struct. */
typedef struct gw_object {
    atomic_size_t holders;
    void (*destroy)(void *self); /* frees the contents, not the struct; may be NULL */
} gw_object;

/* Zeroed, with one holder. NULL when out of memory. On Linux, zeros are also a mutex or a condition
 * variable that is ready for use and needs no destroying. */
void *gw_object_create(size_t size, void (*destroy)(void *self));

/* The same for memory from gw_allocate. */
static inline void gw_object_init(gw_object *object, void (*destroy)(void *self))
{
    atomic_init(&object->holders, 1);
    object->destroy = destroy;
}

/* For gw_object_release. */
void gw_object_destroy(gw_object *object);

/* Both accept NULL. */
static inline void *gw_object_retain(void *object)
{
    gw_object *counted = object;
    if (counted)
        atomic_fetch_add_explicit(&counted->holders, 1, memory_order_relaxed);
    return object;
}

static inline void gw_object_release(void *object)
{
    gw_object *counted = object;
    if (counted && atomic_fetch_sub_explicit(&counted->holders, 1, memory_order_acq_rel) == 1)
        gw_object_destroy(counted);
}

#include "base/object.h"

#include "base/heap.h"

#include <string.h>

void *gw_object_create(size_t size, void (*destroy)(void *self))
{
    gw_object *object = gw_allocate(size);
    if (object)
        gw_object_init(memset(object, 0, size), destroy);
    return object;
}

void gw_object_destroy(gw_object *object)
{
    if (object->destroy)
        object->destroy(object);
    gw_free(object);
}

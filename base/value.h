/* The inside of plain values. Tensors and references embed a gw_value in the layers above. */
#pragma once

#include "base/scope.h"

#include <gradwire/value.h>

/* What a block of memory weighs besides its size. A number's 40 bytes take 100, with malloc's slack
 * and its places in a scope and a list, and up to twice that among the arenas of many threads. */
enum { GW_BLOCK_WEIGHT = 160 };

struct gw_value {
    gw_object object;
    gw_kind kind;
    int nesting;   /* 0, or for a list or map 1 more than its deepest item's */
    size_t weight; /* roughly, the memory that a copy of all of it would take */
};

typedef struct gw_scalar {
    gw_value value;
    union {
        bool flag;
        int64_t integer;
        double real;
    };
} gw_scalar;

/* A string or bytes, followed by a NUL. */
typedef struct gw_blob {
    gw_value value;
    size_t length;
    char bytes[];
} gw_blob;

/* A list's items, or a map's keys and values in turn. */
typedef struct gw_sequence {
    gw_value value;
    size_t count;
    gw_value *items[];
} gw_sequence;

/* A zeroed struct that starts with a gw_value, owned by the scope. */
void *gw_value_create(gw_scope *scope, gw_kind kind, size_t size, void (*destroy)(void *self));

/* The bytes are for the caller to fill. */
gw_blob *gw_blob_create(gw_scope *scope, gw_kind kind, size_t length);

/* A list, a map or a sparse tensor. */
gw_value *gw_sequence_create(gw_scope *scope, gw_kind kind, gw_args items);

/* Their weights together. It stops growing far past the size of any message. */
size_t gw_weigh(gw_args values);

/* A string from text that has a length in place of an end. */
gw_value *gw_string_from(gw_scope *scope, const char *text, size_t length);

/* With its article, for messages: "a list". */
const char *gw_value_describe(const gw_value *value);

/* Fails the scope unless the value is there and of that kind. */
bool gw_value_expect(gw_scope *scope, const gw_value *value, gw_kind kind);

/* Fails the scope if one is NULL, as the result of another scope's failed call is. */
bool gw_values_present(gw_scope *scope, gw_args values);

/* An integer argument that must lie in a range; `low` on failure. */
int64_t gw_int_arg(gw_scope *scope, gw_args args, size_t index, int64_t low, int64_t high);
const char *gw_string_arg(gw_scope *scope, gw_args args, size_t index);
gw_args gw_list_arg(gw_scope *scope, gw_args args, size_t index);

/* The same of a map's value. */
int64_t gw_int_in(gw_scope *scope, const gw_value *map, const char *key, int64_t low, int64_t high);
gw_args gw_list_in(gw_scope *scope, const gw_value *map, const char *key);
/* As gw_get, but NULL if it is no map or lacks the key. */
gw_value *gw_get_if_there(const gw_value *map, const char *key);

/* Collects a row of values whose number is not known in advance. Start it as {.scope = scope}. */
typedef struct gw_row {
    gw_scope *scope;
    gw_value **items;
    size_t count, capacity;
} gw_row;

void gw_row_add(gw_row *row, gw_value *value);
void gw_row_extend(gw_row *row, gw_args values);
/* Adds both, for a map. */
void gw_row_put(gw_row *row, const char *key, gw_value *value);

static inline gw_args gw_row_args(const gw_row *row)
{
    return (gw_args){row->count, row->items};
}

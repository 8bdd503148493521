/* One type for everything that a call can carry. Values do not change once they are made, but for
 * the elements of a tensor that you write in place. */
#ifndef GRADWIRE_VALUE_H
#define GRADWIRE_VALUE_H

#include <gradwire/scope.h>

#define GW_MAX_NESTING 24 /* lists and maps inside each other */

/* Later versions may add kinds. */
typedef enum gw_kind {
    GW_NIL = 0,
    GW_BOOL = 1,
    GW_INT = 2,
    GW_FLOAT = 3,
    GW_STRING = 4,
    GW_BYTES = 5,
    GW_LIST = 6,
    GW_MAP = 7,
    GW_TENSOR = 8,
    GW_REFERENCE = 9, /* to a value or an object on some node, or to a named parameter */
    GW_SPARSE = 10
} gw_kind;

/* A borrowed row of values. */
typedef struct gw_args {
    size_t count;
    gw_value *const *items;
} gw_args;

/* Each argument is evaluated once, in no fixed order. */
#define GW_ARGS(...)                                                                               \
    ((gw_args){sizeof((gw_value *[]){__VA_ARGS__}) / sizeof(gw_value *),                           \
               (gw_value *[]){__VA_ARGS__}})
#define GW_NO_ARGS ((gw_args){0, NULL})

GW_API gw_value *gw_nil(gw_scope *scope);
GW_API gw_value *gw_bool(gw_scope *scope, bool flag);
GW_API gw_value *gw_int(gw_scope *scope, int64_t number);
GW_API gw_value *gw_float(gw_scope *scope, double number);
/* Copies the text, which must be UTF-8. */
GW_API gw_value *gw_string(gw_scope *scope, const char *text);
/* Copies the bytes. */
GW_API gw_value *gw_bytes(gw_scope *scope, const void *bytes, size_t length);
GW_API gw_value *gw_list(gw_scope *scope, gw_args items);
/* Takes keys and values in turn, and keeps their order. */
GW_API gw_value *gw_map(gw_scope *scope, gw_args keys_and_values);

/* NULL counts as nil. */
GW_API gw_kind gw_kind_of(const gw_value *value);

/* The readers fail the scope when the value is of another kind. What they return lives as long as
 * the value that it came from. */
GW_API bool gw_as_bool(gw_scope *scope, const gw_value *value);
/* Also reads a float that is a whole number, and an integer tensor of one element. */
GW_API int64_t gw_as_int(gw_scope *scope, const gw_value *value);
/* Also reads an integer, and a tensor of one element. */
GW_API double gw_as_float(gw_scope *scope, const gw_value *value);
/* Gives "" on failure, so the result is always safe to read. */
GW_API const char *gw_as_string(gw_scope *scope, const gw_value *value);
/* Also reads a string. */
GW_API const void *gw_as_bytes(gw_scope *scope, const gw_value *value, size_t *length);
/* A list's items, or a map's keys and values in turn. */
GW_API gw_args gw_items(gw_scope *scope, const gw_value *list_or_map);
/* args.items[index], or an error when there are too few. */
GW_API gw_value *gw_arg(gw_scope *scope, gw_args args, size_t index);
/* The first value under a string key. A missing key is GW_ERR_NOT_FOUND. */
GW_API gw_value *gw_get(gw_scope *scope, const gw_value *map, const char *key);

/* The value with each dense or sparse tensor, at any depth of lists and maps, replaced by what
 * `transform` makes of it. A map's keys stay as they are, and references are not followed. */
typedef gw_value *gw_transform(gw_scope *scope, gw_value *tensor, void *data);
GW_API gw_value *gw_map_tensors(gw_scope *scope, gw_value *value, gw_transform *transform,
                                void *data);

/* Makes a value outlive its scope, until a matching gw_release. Both accept NULL. */
GW_API gw_value *gw_keep(gw_value *value);
GW_API void gw_release(gw_value *value);
/* Makes a value live at least as long as this scope, such as the parent of the one that made it. */
GW_API gw_value *gw_keep_in(gw_scope *scope, gw_value *value);

#endif

/* A table is a parameter with a row of f32 for every key, of which the servers store those in use.
 * All of parameter.h works on it, but a lookup takes the place of gw_fetch.
 *
 * Its keys are all 64-bit integers or all strings, and no two share a row. A row that is not stored
 * reads as its first value, which depends on the seed and the key alone. */
#ifndef GRADWIRE_TABLE_H
#define GRADWIRE_TABLE_H

#include <gradwire/nn.h>
#include <gradwire/parameter.h>

#define GW_MAX_TABLE_WIDTH 65536

typedef struct gw_table_options {
    size_t size;
    int64_t width; /* of a row; with 0, attach only */
    /* One that leaves other rows alone: either Adagrad, SparseAdam, FTRL or SGD, with no momentum
     * or weight decay. */
    gw_optimizer *optimizer;
    bool string_keys;

    /* First values are spread evenly over mean ± spread, or with `normal` have that deviation. */
    bool normal;
    double mean, spread;
    uint64_t seed;

    /* A key gets its row with the lookup that is the Nth to have it, and until then its gradients
     * are dropped. With 0 or 1, its first lookup or push gives it one. */
    int64_t admit_after;
    /* A key is forgotten once so many steps have passed since its last lookup or push; 0 for never.
     */
    int64_t max_age;
    /* The most memory for the whole table, at least 1 MiB; 0 for no limit. A new row then takes the
     * place of one that has not been used lately. */
    int64_t max_bytes;

    gw_dtype
        wire; /* GW_F32, or GW_F16 or GW_BF16, to which rows and gradients round as they travel */

    /* As in gw_parameter_options. */
    gw_consistency consistency;
    int64_t staleness;
    gw_value *members;
    const char *server;
} gw_table_options;

#define GW_TABLE_OPTIONS(...) ((gw_table_options){.size = sizeof(gw_table_options), __VA_ARGS__})

/* Creates the table, or attaches to it, as gw_parameter does. */
GW_API gw_value *gw_table(gw_scope *scope, const char *name, const gw_table_options *options);

typedef struct gw_lookup_options {
    size_t size;
    /* GW_EACH gives each key's row. GW_SUM and GW_MEAN pool them in bags, with the next two as
     * gw_embedding_bag takes them, or NULL. */
    gw_reduction pooling;
    gw_value *offsets, *weights;
    bool read_only; /* it stores no row, and counts as no use of one */
} gw_lookup_options;

#define GW_LOOKUP_OPTIONS(...)                                                                     \
    ((gw_lookup_options){.size = sizeof(gw_lookup_options), .pooling = GW_EACH, __VA_ARGS__})

/* The rows of the keys, which are an integer tensor of any shape or a list of strings, with one
 * more dimension than those. A repeated key travels once. In a recording scope the table gets a
 * keyed gradient, for gw_optimizer_step. NULL options mean the defaults. Errors: a server with no
 * room for a new row gives GW_ERR_LIMIT, and goes on serving the others. */
GW_API gw_value *gw_lookup(gw_scope *scope, gw_value *table, gw_value *keys,
                           const gw_lookup_options *options);
/* It is recorded and pooled in the scope that waits for it. */
GW_API gw_future *gw_lookup_async(gw_scope *scope, gw_value *table, gw_value *keys,
                                  const gw_lookup_options *options);

#endif

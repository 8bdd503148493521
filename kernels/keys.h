/* A table's keys. Packed, they are an i64 vector, or a u8 vector of strings that each end in a NUL.
 * So two rows of them are joined as any vectors are. */
#pragma once

#include "kernels/random.h"
#include "kernels/tensor.h"

/* From an integer tensor or a list of strings, whose shape goes to `shape`. */
gw_tensor *gw_keys_pack(gw_scope *scope, gw_value *given, gw_layout *shape);

/* Packed keys, opened for as long as the scope and the tensor last. One pointer is NULL. */
typedef struct gw_keys {
    size_t count;
    const int64_t *ids;
    const char **texts;
} gw_keys;

bool gw_keys_read(gw_scope *scope, const gw_value *packed, gw_keys *keys);

/* Of texts. Each is a string, or bytes if it is not UTF-8. */
gw_value *gw_keys_to_list(gw_scope *scope, const gw_keys *keys);

/* Those at these positions, packed. */
gw_tensor *gw_keys_pick(gw_scope *scope, const gw_keys *keys, const uint32_t *positions,
                        size_t count);

/* They decide a key's shard and its first value, and so never change. */
uint64_t gw_hash_text(const char *text);

static inline uint64_t gw_keys_hash(const gw_keys *keys, size_t position)
{
    return keys->ids ? gw_scramble((uint64_t)keys->ids[position])
                     : gw_hash_text(keys->texts[position]);
}

/* The different keys, in the order in which they first come. */
typedef struct gw_distinct {
    size_t count;
    uint32_t *firsts;  /* the position of each */
    uint64_t *hashes;  /* of each */
    gw_tensor *places; /* for each position, which of them is there */
} gw_distinct;

bool gw_keys_distinct(gw_scope *scope, const gw_keys *keys, gw_distinct *distinct);

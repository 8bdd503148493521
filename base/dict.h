/* A hash map from byte strings, which it copies, to pointers, which it does not own. All zeros is
 * an empty map. Not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct gw_key {
    const void *bytes;
    size_t length;
} gw_key;

/* The variable must have no padding. */
#define GW_KEY_OF(variable) ((gw_key){&(variable), sizeof(variable)})

static inline gw_key gw_text_key(const char *text)
{
    return (gw_key){text, strlen(text)};
}

typedef struct gw_dict_entry {
    struct gw_dict_entry *next;
    void *value;
    uint64_t hash;
    size_t key_length;
    char key[]; /* followed by a NUL, so that a text key is a string */
} gw_dict_entry;

typedef struct gw_dict {
    gw_dict_entry **buckets;
    size_t bucket_count, count;
} gw_dict;

/* Start it as {.dict = &dict}. Removing the current entry is safe; adding entries is not. */
typedef struct gw_dict_walk {
    const gw_dict *dict;
    size_t bucket;
    gw_dict_entry *upcoming;
} gw_dict_walk;

/* The same on every machine. */
uint64_t gw_hash(gw_key key);

/* Adds or replaces. False when out of memory, which replacing never is. */
bool gw_dict_put(gw_dict *dict, gw_key key, void *value);
/* Returns the value that was removed, or NULL. */
void *gw_dict_remove(gw_dict *dict, gw_key key);
/* NULL after the last. */
gw_dict_entry *gw_dict_next(gw_dict_walk *walk);
/* Passes each value to `dispose`, if there is one, and leaves the map empty. */
void gw_dict_clear(gw_dict *dict, void (*dispose)(void *value));

/* The rest is inline, so that a lookup by a number comes down to a few instructions. */

static inline uint64_t gw_dict_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ (hash >> 32); /* the low bits alone mix poorly, and they pick the bucket */
}

/* For a key of up to 8 bytes, no other of its length has the same. */
static inline uint64_t gw_dict_hash(gw_key key)
{
    const unsigned char *bytes = key.bytes;
    uint64_t hash = key.length;
    uint64_t word;
    uint32_t half = 0;
    size_t left = key.length;
    for (; left >= sizeof word; left -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = gw_dict_mix(hash, word);
    }
    if (!left)
        return hash;
    size_t at = left >= sizeof half ? sizeof half : 0;
    if (at)
        memcpy(&half, bytes, sizeof half);
    for (word = half; at < left; at++)
        word = word << 8 | bytes[at];
    return gw_dict_mix(hash, word);
}

/* The link that points at the key's entry, or at the NULL that ends its bucket. */
static inline gw_dict_entry **gw_dict_find(const gw_dict *dict, gw_key key, uint64_t hash)
{
    gw_dict_entry **link = &dict->buckets[hash & (dict->bucket_count - 1)];
    while (*link &&
           ((*link)->hash != hash || (*link)->key_length != key.length ||
            (key.length > sizeof hash && memcmp((*link)->key, key.bytes, key.length) != 0)))
        link = &(*link)->next;
    return link;
}

static inline void *gw_dict_get(const gw_dict *dict, gw_key key)
{
    gw_dict_entry *entry = dict->count ? *gw_dict_find(dict, key, gw_dict_hash(key)) : NULL;
    return entry ? entry->value : NULL;
}

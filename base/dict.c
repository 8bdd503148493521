#include "base/dict.h"

#include "base/heap.h"

#include <stdlib.h>

uint64_t gw_hash(gw_key key)
{
    return gw_dict_mix(gw_dict_hash(key), 0);
}

/* Without memory the buckets just get longer. */
static void grow(gw_dict *dict)
{
    size_t bucket_count = dict->bucket_count ? dict->bucket_count * 2 : 16;
    gw_dict_entry **buckets = calloc(bucket_count, sizeof(gw_dict_entry *));
    if (!buckets)
        return;
    gw_dict_walk walk = {.dict = dict};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        gw_dict_entry **head = &buckets[entry->hash & (bucket_count - 1)];
        entry->next = *head;
        *head = entry;
    }
    free(dict->buckets);
    dict->buckets = buckets;
    dict->bucket_count = bucket_count;
}

bool gw_dict_put(gw_dict *dict, gw_key key, void *value)
{
    if (2 * dict->count >= dict->bucket_count)
        grow(dict);
    if (!dict->buckets)
        return false;
    uint64_t hash = gw_dict_hash(key);
    gw_dict_entry **link = gw_dict_find(dict, key, hash);
    if (!*link) {
        gw_dict_entry *entry = gw_allocate(sizeof *entry + key.length + 1);
        if (!entry)
            return false;
        *entry = (gw_dict_entry){.hash = hash, .key_length = key.length};
        entry->key[key.length] = '\0';
        memcpy(entry->key, key.bytes, key.length);
        *link = entry;
        dict->count++;
    }
    (*link)->value = value;
    return true;
}

void *gw_dict_remove(gw_dict *dict, gw_key key)
{
    gw_dict_entry **link = dict->count ? gw_dict_find(dict, key, gw_dict_hash(key)) : NULL;
    if (!link || !*link)
        return NULL;
    gw_dict_entry *entry = *link;
    void *value = entry->value;
    *link = entry->next;
    dict->count--;
    gw_free(entry);
    return value;
}

gw_dict_entry *gw_dict_next(gw_dict_walk *walk)
{
    while (!walk->upcoming && walk->bucket < walk->dict->bucket_count)
        walk->upcoming = walk->dict->buckets[walk->bucket++];
    gw_dict_entry *entry = walk->upcoming;
    if (entry)
        walk->upcoming = entry->next;
    return entry;
}

void gw_dict_clear(gw_dict *dict, void (*dispose)(void *value))
{
    gw_dict old = *dict; /* emptied first, because `dispose` may look at the map */
    *dict = (gw_dict){0};
    gw_dict_walk walk = {.dict = &old};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        if (dispose)
            dispose(entry->value);
        gw_free(entry);
    }
    free(old.buckets);
}

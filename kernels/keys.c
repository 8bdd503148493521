#include "kernels/keys.h"

#include "base/text.h"

enum { MOST_KEYS = 1 << 30 };

static gw_tensor *new_vector(gw_scope *scope, gw_dtype dtype, size_t count)
{
    return gw_tensor_create(scope, &(gw_layout){dtype, GW_DEVICE_CPU, 1, {(int64_t)count}});
}

static bool check_length(gw_scope *scope, size_t position, size_t length)
{
    return length <= GW_MAX_KEY ||
           gw_fail(scope, GW_ERR_LIMIT, "key %zu has %zu bytes, and the most is %d", position,
                   length, GW_MAX_KEY);
}

static gw_tensor *pack_texts(gw_scope *scope, gw_args texts)
{
    size_t total = 0;
    for (size_t i = 0; i < texts.count && gw_ok(scope); i++) {
        const gw_blob *text = (const gw_blob *)texts.items[i];
        if (text->value.kind != GW_STRING && text->value.kind != GW_BYTES)
            gw_fail(scope, GW_ERR_INVALID, "key %zu is %s; give strings, or ids as a tensor", i,
                    gw_value_describe(&text->value));
        else if (check_length(scope, i, text->length) && strlen(text->bytes) != text->length)
            gw_fail(scope, GW_ERR_INVALID, "key %zu has a NUL", i);
        else
            total += text->length + 1;
    }
    gw_tensor *packed = new_vector(scope, GW_U8, total);
    char *at = packed ? gw_elements(packed) : NULL;
    for (size_t i = 0; at && i < texts.count; i++)
        at = stpcpy(at, ((const gw_blob *)texts.items[i])->bytes) + 1;
    return packed;
}

gw_tensor *gw_keys_pack(gw_scope *scope, gw_value *given, gw_layout *shape)
{
    if (gw_kind_of(given) == GW_LIST) {
        gw_args texts = gw_items(scope, given);
        *shape = (gw_layout){GW_I64, GW_DEVICE_CPU, 1, {(int64_t)texts.count}};
        return pack_texts(scope, texts);
    }
    const gw_tensor *ids = gw_if_tensor(given);
    if (!ids || gw_dtype_category(ids->layout.dtype) != 1) {
        gw_fail(scope, GW_ERR_INVALID, "keys are an integer tensor or a list of strings, not %s",
                ids ? GW_SHOW(&ids->layout) : gw_value_describe(given));
        return NULL;
    }
    *shape = ids->layout;
    shape->dtype = GW_I64;
    return gw_tensor_piece(scope, gw_converted(scope, gw_as_readable(scope, given), GW_I64), 0,
                           &(gw_layout){GW_I64, GW_DEVICE_CPU, 1, {(int64_t)ids->count}});
}

static void read_texts(gw_scope *scope, const char *bytes, size_t length, gw_keys *keys)
{
    if (length && bytes[length - 1]) {
        gw_fail(scope, GW_ERR_INVALID, "the last key does not end in a NUL");
        return;
    }
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += !bytes[i];
    keys->texts = gw_scope_allocate(scope, count + 1, sizeof(char *));
    for (; keys->texts && keys->count < count && gw_ok(scope); keys->count++) {
        size_t own = strlen(keys->texts[keys->count] = bytes);
        check_length(scope, keys->count, own);
        bytes += own + 1;
    }
}

bool gw_keys_read(gw_scope *scope, const gw_value *packed, gw_keys *keys)
{
    *keys = (gw_keys){0};
    const gw_tensor *vector = gw_packed(scope, gw_as_readable(scope, packed));
    if (!vector)
        return false;
    gw_dtype dtype = vector->layout.dtype;
    if (vector->layout.rank != 1 || (dtype != GW_I64 && dtype != GW_U8))
        return gw_fail(scope, GW_ERR_INVALID, "packed keys are a vector of i64 or u8, not %s",
                       GW_SHOW(&vector->layout));
    if (vector->count > MOST_KEYS)
        return gw_fail(scope, GW_ERR_LIMIT, "at most %d ids, or bytes of keys, go together",
                       MOST_KEYS);
    if (dtype == GW_I64)
        *keys = (gw_keys){.count = vector->count, .ids = gw_elements(vector)};
    else
        read_texts(scope, gw_elements(vector), vector->count, keys);
    return gw_ok(scope);
}

gw_value *gw_keys_to_list(gw_scope *scope, const gw_keys *keys)
{
    gw_row texts = {.scope = scope};
    for (size_t i = 0; i < keys->count; i++) {
        const char *text = keys->texts[i];
        size_t length = strlen(text);
        gw_row_add(&texts, gw_text_is_utf8(text, length) ? gw_string(scope, text)
                                                         : gw_bytes(scope, text, length));
    }
    return gw_list(scope, gw_row_args(&texts));
}

gw_tensor *gw_keys_pick(gw_scope *scope, const gw_keys *keys, const uint32_t *positions,
                        size_t count)
{
    if (keys->ids) {
        gw_tensor *picked = new_vector(scope, GW_I64, count);
        int64_t *ids = picked ? gw_elements(picked) : NULL;
        for (size_t i = 0; ids && i < count; i++)
            ids[i] = keys->ids[positions[i]];
        return picked;
    }
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += strlen(keys->texts[positions[i]]) + 1;
    gw_tensor *picked = new_vector(scope, GW_U8, total);
    char *at = picked ? gw_elements(picked) : NULL;
    for (size_t i = 0; at && i < count; i++)
        at = stpcpy(at, keys->texts[positions[i]]) + 1;
    return picked;
}

/* FNV-1a, whose bits are not even enough by themselves. */
uint64_t gw_hash_text(const char *text)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return gw_scramble(hash);
}

bool gw_keys_distinct(gw_scope *scope, const gw_keys *keys, gw_distinct *distinct)
{
    size_t mask = 15;
    while (mask < 3 * keys->count) /* so few collide that the loop's branches are foreseen */
        mask = 2 * mask + 1;
    uint32_t *seen = gw_scope_allocate(scope, mask + 1, sizeof *seen); /* a place, plus 1 */
    uint32_t *firsts = gw_scope_allocate(scope, keys->count + 1, sizeof *firsts);
    uint64_t *hashes = gw_scope_allocate(scope, keys->count + 1, sizeof *hashes);
    gw_tensor *places = new_vector(scope, GW_I64, keys->count);
    if (!places)
        return false;
    int64_t *place = gw_elements(places);
    uint32_t count = 0;
    for (size_t i = 0; i < keys->count; i++) {
        uint64_t hash = gw_keys_hash(keys, i);
        size_t at = hash & mask;
        hashes[0] = hash; /* so that a free slot matches; and no two ids have the same */
        while (hashes[seen[at]] != hash ||
               (keys->texts && seen[at] &&
                strcmp(keys->texts[firsts[seen[at] - 1]], keys->texts[i]) != 0))
            at = (at + 1) & mask;
        /* With no branch, since whether a key is new cannot be foreseen. */
        uint32_t is_new = !seen[at];
        firsts[count] = (uint32_t)i;
        hashes[count + 1] = hash;
        count += is_new;
        seen[at] |= count & -is_new;
        place[i] = seen[at] - 1;
    }
    *distinct = (gw_distinct){count, firsts, hashes + 1, places};
    return true;
}

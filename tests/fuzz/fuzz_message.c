/* The input is one message's body. It comes with a large tensor, and one that had no memory. */
#include "tests/fuzz/messages.h"
#include "tests/fuzz/target.h"

/* As bytes, in which one NaN equals another. */
static msgpack_sbuffer repacked(msgpack_object object)
{
    msgpack_sbuffer bytes = {0};
    require(msgpack_pack_object(&(msgpack_packer){&bytes, msgpack_sbuffer_write}, object) == 0);
    return bytes;
}

/* Only what ours accepts is safe to give it. */
static void compare_with_msgpack_c(const char *bytes, size_t length)
{
    msgpack_zone zone;
    msgpack_object ours, theirs;
    require(msgpack_zone_init(&zone, MSGPACK_ZONE_CHUNK_SIZE));
    if (gw_unpack(bytes, length, &zone, &(size_t){GW_MOST_ELEMENTS}, &ours, &(gw_error){0})) {
        require(msgpack_unpack(bytes, length, NULL, &zone, &theirs) == MSGPACK_UNPACK_SUCCESS);
        msgpack_sbuffer a = repacked(ours), b = repacked(theirs);
        require(ours.type == theirs.type && a.size == b.size && !memcmp(a.data, b.data, a.size));
        msgpack_sbuffer_destroy(&a);
        msgpack_sbuffer_destroy(&b);
    }
    msgpack_zone_destroy(&zone);
}

bool feed(const char *bytes, size_t length)
{
    compare_with_msgpack_c(bytes, length);
    /* Not a copy, because a buffer has slack after it in which reading too far would not show. */
    gw_buffer body = {.size = length, .bytes = (char *)bytes};
    gw_buffer *tensor = gw_buffer_create(LARGE_TENSOR_BYTES);
    require(tensor);
    memset(tensor->bytes, 0, tensor->size);
    bool is_accepted = check_message(&(gw_parts){(gw_buffer *[]){&body, tensor, NULL}, 3, 3});
    gw_object_release(tensor);
    return is_accepted;
}

void make_seeds(seed_sink *add_seed)
{
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        gw_parts message = sample_message(i);
        add_seed(message.items[0]->bytes, message.items[0]->size);
        gw_parts_clear(&message);
    }
}

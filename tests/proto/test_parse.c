#include "proto/wire/pack.h"
#include "tests/support/check.h"

static bool ours_accepts(const char *bytes, size_t length, msgpack_zone *zone,
                         msgpack_object *object)
{
    return gw_unpack(bytes, length, zone, &(size_t){GW_MOST_ELEMENTS}, object, &(gw_error){0});
}

/* After the type byte comes a 2 as a number of each width, or bytes with the sign bit set. */
static void every_type_byte_at_every_length_reads_as_in_msgpack_c(void **state)
{
    (void)state;
    const char tails[][4] = {{2, 1, 1, 1}, {0, 2, 1, 1}, {0, 0, 0, 2}, {0, 0, 0, 0}, {-3, 1, 1, 1}};
    for (int type = 0; type < 256; type++) {
        int accepted = 0;
        for (size_t tail = 0; tail < GW_COUNT_OF(tails); tail++) {
            char bytes[40];
            memset(bytes, 1, sizeof bytes);
            bytes[0] = (char)type;
            memcpy(bytes + 1, tails[tail], sizeof tails[tail]);
            /* msgpack-c would allocate for millions of elements that are not there. */
            bool is_huge = (type == 0xDD || type == 0xDF) && (bytes[1] || bytes[2]);
            for (size_t length = 1; length <= sizeof bytes; length++) {
                msgpack_zone zone;
                msgpack_object ours, theirs;
                assert_true(msgpack_zone_init(&zone, MSGPACK_ZONE_CHUNK_SIZE));
                bool is_valid = !is_huge && msgpack_unpack(bytes, length, NULL, &zone, &theirs) ==
                                                MSGPACK_UNPACK_SUCCESS;
                assert_int_equal(ours_accepts(bytes, length, &zone, &ours), is_valid);
                assert_true(!is_valid || msgpack_object_equal(ours, theirs));
                accepted += is_valid;
                msgpack_zone_destroy(&zone);
            }
        }
        assert_int_equal(accepted > 0, type != 0xC1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_byte_at_every_length_reads_as_in_msgpack_c),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

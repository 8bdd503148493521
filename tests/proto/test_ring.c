#include "proto/link/ring.h"
#include "tests/support/check.h"

#include <sys/mman.h>

enum { PAGE = 4096 };

static uint64_t draws = 1;

static size_t draw(size_t choices)
{
    draws = draws * UINT64_C(6364136223846793005) + 1;
    return (draws >> 24) % choices;
}

/* With a page behind it that cannot be touched. */
static gw_ring *make_ring(void)
{
    char *memory = mmap(NULL, sizeof(gw_ring) + PAGE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(memory != MAP_FAILED && mprotect(memory + sizeof(gw_ring), PAGE, PROT_NONE) == 0);
    return (gw_ring *)memory;
}

/* Packet n has a run of these that starts at n % PAGE. */
static const char *contents(uint64_t sequence)
{
    static char bytes[GW_CHUNK_SIZE + PAGE];
    static bool is_filled;
    for (size_t i = 0; !is_filled && i < sizeof bytes; i++)
        bytes[i] = (char)draw(256);
    is_filled = true;
    return bytes + sequence % PAGE;
}

static gw_packet random_packet(uint64_t sequence)
{
    const size_t longest[] = {1, 100, 100, 100, 5000, 70000, GW_CHUNK_SIZE};
    size_t length = draw(200) ? draw(longest[draw(GW_COUNT_OF(longest))]) : GW_CHUNK_SIZE;
    return (gw_packet){.kind = GW_PACKET_BODY,
                       .sequence = sequence,
                       .bytes = contents(sequence),
                       .length = length};
}

/* False if there is none, or it is malformed. */
static bool read_packet(gw_ring_end *reader, gw_packet *packet)
{
    size_t length;
    gw_ring_release(reader);
    const char *bytes = gw_ring_peek(reader, &length);
    size_t header = bytes ? gw_packet_read_header(bytes, length, packet, &(gw_error){0}) : 0;
    if (!header || packet->length > length - header)
        return false;
    packet->bytes = bytes + header;
    gw_ring_skip(reader, header + packet->length);
    return true;
}

static void
packets_of_any_size_arrive_in_order_and_a_writer_waits_only_for_unread_ones(void **state)
{
    (void)state;
    gw_ring *ring = make_ring();
    gw_ring_end writer = {.ring = ring}, reader = {.ring = ring};
    gw_packet next = random_packet(0), held = {.bytes = contents(0)};
    uint64_t read = 0, refusals = 0;
    while (read < 10000) {
        bool was_empty = read == next.sequence && !read_packet(&reader, &(gw_packet){0});
        for (size_t i = draw(12); i; i--, was_empty = false) {
            if (!gw_ring_write(&writer, &next)) {
                assert_false(was_empty);
                refusals++;
                break;
            }
            next = random_packet(next.sequence + 1);
        }
        gw_ring_publish(&writer);
        /* The last one that was read is not overwritten until the next is asked for. */
        assert_true(memcmp(held.bytes, contents(held.sequence), held.length) == 0);
        for (size_t i = 1 + draw(10); i && read < next.sequence; i--) {
            assert_true(read_packet(&reader, &held));
            assert_int_equal(held.sequence, read++);
            assert_true(memcmp(held.bytes, contents(held.sequence), held.length) == 0);
        }
        if (read == next.sequence)
            held.length = 0;
    }
    assert_true(refusals > 100);
}

static void each_end_is_woken_once_when_it_has_asked(void **state)
{
    (void)state;
    gw_ring *ring = make_ring();
    gw_ring_end writer = {.ring = ring}, reader = {.ring = ring};
    gw_packet packet = {.bytes = contents(0), .length = GW_CHUNK_SIZE};
    ring->reader_waits = 1;
    assert_false(gw_ring_publish(&writer));
    assert_true(gw_ring_write(&writer, &packet) && !gw_ring_has_packet(&reader));
    assert_true(gw_ring_publish(&writer) && gw_ring_has_packet(&reader) && !ring->reader_waits);

    assert_false(gw_ring_write(&writer, &packet));
    ring->writer_waits = 1;
    assert_true(read_packet(&reader, &packet) && !gw_ring_has_more_room(&writer));
    assert_true(gw_ring_release(&reader) && gw_ring_has_more_room(&writer));
    assert_true(gw_ring_write(&writer, &packet) && !gw_ring_publish(&writer));
}

static void no_position_leads_outside_the_ring(void **state)
{
    (void)state;
    gw_ring *ring = make_ring();
    gw_ring_end writer = {.ring = ring}, reader = {.ring = ring};
    for (int i = 0; i < 20000; i++) {
        uint64_t near = draw(2) ? reader.position : writer.position;
        ring->read = ring->written = draw(4) ? near + draw(4 * GW_RING_SIZE) - GW_RING_SIZE : draws;
        gw_packet packet = random_packet(0);
        gw_ring_write(&writer, &packet);
        size_t length;
        const char *bytes = gw_ring_peek(&reader, &length);
        assert_true(!bytes ||
                    (bytes >= ring->bytes && bytes + length <= ring->bytes + GW_RING_SIZE));
        gw_ring_skip(&reader, draw(length + 1));
        reader.other = reader.position;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            packets_of_any_size_arrive_in_order_and_a_writer_waits_only_for_unread_ones),
        cmocka_unit_test(each_end_is_woken_once_when_it_has_asked),
        cmocka_unit_test(no_position_leads_outside_the_ring),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Each collective against plain loops, on elements that every type holds and combines exactly. */
#include "base/dict.h"
#include "tests/support/ranks.h"

typedef struct trial {
    gw_group *group;
    int rank, size, root;
    gw_dtype dtype;
    int64_t count;
    bool is_async;
} trial;

#define RUN(name, ...)                                                                             \
    (self->is_async ? gw_wait(scope, gw_group_##name##_async(scope, self->group, __VA_ARGS__))     \
                    : gw_group_##name(scope, self->group, __VA_ARGS__))

static bool is_float(gw_dtype dtype)
{
    return dtype == GW_F32 || dtype == GW_F64 || dtype == GW_F16 || dtype == GW_BF16;
}

static double element(const trial *self, int from, int part, int64_t index)
{
    uint64_t mixed = gw_dict_mix((uint64_t)from * MOST_RANKS + (uint64_t)part, (uint64_t)index);
    size_t draw = (mixed >> 20) % 4;
    if (self->dtype == GW_BOOLEAN)
        return (double)(draw % 2);
    return self->dtype == GW_U8 ? (double[]){1, 2, 3, 101}[draw] : (double[]){-2, -1, 1, 2}[draw];
}

static double combine(const trial *self, gw_reducer reducer, double a, double b)
{
    if (reducer == GW_REDUCE_MIN || reducer == GW_REDUCE_MAX)
        return (a < b) == (reducer == GW_REDUCE_MIN) ? a : b;
    double result = reducer == GW_REDUCE_PRODUCT ? a * b : a + b;
    return self->dtype == GW_U8 ? (uint8_t)(int)result : result;
}

/* The reduction of one part over the ranks from `first` up to `end`. */
static gw_value *reduced(gw_scope *scope, const trial *self, gw_reducer reducer, int first, int end,
                         int part, int64_t count)
{
    double *numbers = calloc((size_t)count + 1, sizeof *numbers);
    for (int64_t i = 0; numbers && i < count; i++) {
        numbers[i] = element(self, first, part, i);
        for (int from = first + 1; from < end; from++)
            numbers[i] = combine(self, reducer, numbers[i], element(self, from, part, i));
        numbers[i] /= reducer == GW_REDUCE_AVERAGE ? end - first : 1;
    }
    gw_value *wide = gw_tensor_from(scope, GW_F64, GW_SHAPE(count), numbers);
    free(numbers);
    return gw_cast(scope, wide, self->dtype);
}

static gw_value *given_by(gw_scope *scope, const trial *self, int from, int part, int64_t count)
{
    return reduced(scope, self, GW_REDUCE_SUM, from, from + 1, part, count);
}

/* Some are empty, and some are too large to come with the roll call when the others are not. */
static int64_t uneven(const trial *self, int from, int part)
{
    return (int64_t[]){self->count, self->count / 2, 0, self->count + 1}[(from + part) % 4];
}

static gw_args parts_of(gw_scope *scope, const trial *self, int sized_as)
{
    gw_row parts = {.scope = scope};
    for (int to = 0; to < self->size; to++)
        gw_row_add(&parts, given_by(scope, self, self->rank, to, uneven(self, sized_as, to)));
    return gw_row_args(&parts);
}

static void check_reductions(gw_scope *scope, const trial *self, gw_reducer reducer)
{
    gw_value *own = given_by(scope, self, self->rank, 0, self->count);
    gw_value *total = reduced(scope, self, reducer, 0, self->size, 0, self->count);
    gw_value *x = gw_clone(scope, own);
    EXPECT(scope, RUN(all_reduce, x, reducer) == x && has_same_bits(scope, x, total));
    x = gw_clone(scope, own);
    EXPECT(scope, RUN(reduce, x, reducer, self->root) == x);
    EXPECT(scope, has_same_bits(scope, x, self->rank == self->root ? total : own));
    EXPECT(scope, has_same_bits(scope, own, given_by(scope, self, self->rank, 0, self->count)));
    EXPECT(scope, has_same_bits(scope, RUN(reduce_scatter, parts_of(scope, self, 0), reducer),
                                reduced(scope, self, reducer, 0, self->size, self->rank,
                                        uneven(self, 0, self->rank))));
}

static void check_list(gw_scope *scope, const trial *self, gw_value *list, int part)
{
    gw_args got = gw_items(scope, list);
    EXPECT(scope, got.count == (size_t)self->size);
    for (int from = 0; from < (int)got.count; from++)
        EXPECT(scope, has_same_bits(scope, got.items[from],
                                    given_by(scope, self, from, part, uneven(self, from, part))));
}

static void check_moves(gw_scope *scope, const trial *self)
{
    gw_value *x = given_by(scope, self, self->rank, 0, self->count);
    EXPECT(scope, RUN(broadcast, x, self->root) == x);
    EXPECT(scope, has_same_bits(scope, x, given_by(scope, self, self->root, 0, self->count)));

    gw_args parts = parts_of(scope, self, self->rank);
    gw_value *first = gw_arg(scope, parts, 0);
    check_list(scope, self, RUN(all_gather, first), 0);
    gw_value *gathered = RUN(gather, first, self->root);
    if (self->rank == self->root)
        check_list(scope, self, gathered, 0);
    else
        EXPECT(scope, gathered && gw_kind_of(gathered) == GW_NIL);
    check_list(scope, self, RUN(all_to_all, parts), self->rank);
    gw_value *part = RUN(scatter, self->rank == self->root ? parts : GW_NO_ARGS, self->root);
    EXPECT(scope, has_same_bits(scope, part,
                                given_by(scope, self, self->root, self->rank,
                                         uneven(self, self->root, self->rank))));
}

/* (members, bytes, types): so many of the types, each with about so many bytes. */
FUNCTION(check_all)
{
    gw_group *group = group_from(scope, args);
    trial self = {group, gw_group_rank(group), .size = gw_group_size(group)};
    int64_t bytes = int_at(scope, args, 1);
    for (int type = 0; type < int_at(scope, args, 2) && self.size; type++) {
        gw_scope *one = gw_scope_nest(scope, NULL);
        self.dtype = (gw_dtype)type;
        self.count = bytes < 100 ? bytes : bytes / (int64_t)gw_dtype_size(self.dtype) | 1;
        self.root = (type + 1) % self.size;
        self.is_async = (type + self.rank + bytes) % 3 == 0; /* the ranks need not agree on it */
        for (gw_reducer reducer = 0; reducer <= GW_REDUCE_MAX; reducer++) {
            bool is_due =
                bytes < 10000 || (int)reducer == (type + self.size) % 5 || reducer == GW_REDUCE_SUM;
            if (is_due && (reducer != GW_REDUCE_AVERAGE || is_float(self.dtype)))
                check_reductions(one, &self, reducer);
        }
        check_moves(one, &self);
        gw_error_locate(&one->error, "%s[%d]", gw_dtype_name(self.dtype), (int)self.count);
        gw_scope_return(one, scope, NULL);
    }
    return NULL;
}

/* (members, count, type): sums numbers that round. */
FUNCTION(sum_noise)
{
    gw_group *group = group_from(scope, args);
    gw_value *x = noise(scope, (uint64_t)gw_group_rank(group), (gw_dtype)int_at(scope, args, 2),
                        GW_SHAPE(int_at(scope, args, 1)));
    return gw_group_all_reduce(scope, group, x, GW_REDUCE_SUM);
}

/* (members, rows) */
FUNCTION(use_views)
{
    gw_group *group = group_from(scope, args);
    int64_t rows = int_at(scope, args, 1);
    int rank = gw_group_rank(group);
    gw_value *x = gw_full(scope, GW_F32, GW_SHAPE(rows, 3), rank + 1);
    gw_group_all_reduce(scope, group, gw_select(scope, x, 1, 1), GW_REDUCE_SUM);
    gw_group_broadcast(scope, group, gw_slice(scope, x, 0, 1, rows), 2);
    gw_value *scalar = gw_full(scope, GW_F64, GW_SCALAR_SHAPE, rank == 1 ? NAN : 1);
    return LIST(scope, x,
                gw_group_all_gather(scope, group, gw_t(scope, gw_slice(scope, x, 0, 0, 2))),
                gw_group_all_reduce(scope, group, scalar, GW_REDUCE_MIN));
}

/* (members): many at once, on one tensor, and a blocking one behind them. */
FUNCTION(queue_up)
{
    gw_group *group = group_from(scope, args);
    gw_value *x = gw_full(scope, GW_I64, GW_SHAPE(20000), gw_group_rank(group));
    for (int i = 0; i < 20; i++) {
        gw_group_all_reduce_async(scope, group, x, GW_REDUCE_SUM);
        gw_group_barrier_async(scope, group);
    }
    return gw_group_all_reduce(scope, group, x, GW_REDUCE_SUM);
}

/* (members): the last is late, and marks a parameter just before it arrives. */
FUNCTION(meet)
{
    gw_group *group = group_from(scope, args);
    if (gw_group_rank(group) == gw_group_size(group) - 1) {
        sleep_ms(100);
        gw_set_metadata(scope, gw_int(scope, gw_group_size(group)));
    }
    gw_group_barrier(scope, group);
    return gw_metadata(scope);
}

/* (members): two groups that overlap, in other orders than the job's, both busy at once. */
FUNCTION(overlap)
{
    gw_group *all = group_from(scope, args);
    int rank = gw_group_rank(all);
    gw_value *lists[] = {WORDS(scope, "twin2", "tester", "twin1"), WORDS(scope, "twin3", "twin2")};
    gw_future *gathered[2];
    for (int i = 0; i < 2; i++) {
        bool is_in = i ? rank >= 2 : rank <= 2;
        gw_group *part = is_in ? gw_group_create(scope, lists[i]) : NULL;
        gathered[i] = is_in ? gw_group_all_gather_async(
                                  scope, part, gw_full(scope, GW_F64, GW_SHAPE(20000), rank))
                            : NULL;
    }
    gw_row firsts = {.scope = scope};
    for (int i = 0; i < 2; i++) {
        gw_args each = gathered[i] ? gw_items(scope, gw_wait(scope, gathered[i])) : GW_NO_ARGS;
        for (size_t k = 0; k < each.count; k++)
            gw_row_add(&firsts, gw_select(scope, each.items[k], 0, -1));
    }
    return gw_stack(scope, 0, gw_row_args(&firsts));
}

/* (members, bytes): the bytes that this rank sent. */
FUNCTION(count_bytes)
{
    gw_group *group = group_from(scope, args);
    gw_value *x = gw_ones(scope, GW_F32, GW_SHAPE(int_at(scope, args, 1) / 4));
    int64_t before = counter(scope, gw_node_name(node), "bytes_sent");
    gw_group_all_reduce(scope, group, x, GW_REDUCE_SUM);
    return gw_int(scope, counter(scope, gw_node_name(node), "bytes_sent") - before);
}

static bool is_shared(gw_scope *scope, gw_value *x)
{
    const gw_tensor *tensor = gw_as_tensor(scope, x);
    return tensor && !gw_buffer_is_private(tensor->root->buffer);
}

/* (members): how often a tensor was still held after its collective, so that a write would copy. */
FUNCTION(count_held)
{
    gw_group *group = group_from(scope, args);
    gw_value *x = gw_zeros(scope, GW_F32, GW_SHAPE(300000));
    int64_t held = 0;
    for (int i = 0; i < 300 / THINNING && gw_ok(scope); i++) {
        gw_group_all_reduce(scope, group, x, GW_REDUCE_SUM);
        held += is_shared(scope, x);
        gw_group_broadcast(scope, group, x, i % gw_group_size(group));
        held += is_shared(scope, x);
    }
    return gw_int(scope, held);
}

static void offer(gw_node *node)
{
    OFFER(check_all), OFFER(sum_noise), OFFER(use_views), OFFER(queue_up), OFFER(meet);
    OFFER(overlap), OFFER(count_bytes), OFFER(count_held);
}

static const int sizes[] = {1, 2, 3, 5, 8};

static void each_matches_plain_loops_for_every_type_and_size(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(MOST_RANKS, 0, offer);
    const int64_t bytes[] = {0, 1, 7, 1001, 140001};
    for (size_t i = 0; i < GW_COUNT_OF(sizes); i++) {
        for (size_t k = 0; k < GW_COUNT_OF(bytes); k++)
            on_ranks(scope, sizes[i], "check_all",
                     GW_ARGS(gw_int(scope, bytes[k]), gw_int(scope, GW_BOOLEAN + 1)));
        assert_int_equal(gw_as_int(scope, on_ranks(scope, sizes[i], "meet", GW_NO_ARGS).items[0]),
                         sizes[i]);
    }
    for (int count = 2; count <= 3; count++) /* more pieces than the ring has lanes */
        on_ranks(scope, count, "check_all", GW_ARGS(gw_int(scope, 7000003), gw_int(scope, 1)));
    assert_eventually(!counter(scope, "twin1", "groups"));
    leave_job();
}

static void every_rank_gets_the_same_bits_and_the_ring_sends_no_more_than_it_must(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(5, 0, offer);
    for (int64_t count = 1001; count < 2000000; count *= 1000) {
        for (gw_dtype dtype = GW_F32; dtype <= GW_BF16; dtype += GW_BF16) {
            gw_args sums = on_ranks(scope, 5, "sum_noise",
                                    GW_ARGS(gw_int(scope, count), gw_int(scope, dtype)));
            gw_value *expected = gw_int(scope, 0);
            for (size_t rank = 0; rank < sums.count; rank++) {
                assert_true(has_same_bits(scope, sums.items[rank], sums.items[0]));
                expected = gw_add(scope, expected, noise(scope, rank, dtype, GW_SHAPE(count)));
            }
            assert_close(scope, sums.items[0], expected, dtype == GW_F32 ? 1e-6 : 0.04);
        }
    }
    const int64_t bytes = 20000000;
    for (int count = 2; count <= 5; count += 3) {
        gw_args sent = on_ranks(scope, count, "count_bytes", GW_ARGS(gw_int(scope, bytes)));
        for (size_t rank = 0; rank < sent.count; rank++)
            assert_near((double)int_at(scope, sent, rank) /
                            (2.0 * (count - 1) / count * (double)bytes),
                        1, 0.01);
    }
    leave_job();
}

/* A thread that is about to let go of one may lose its core, so there are more ranks than cores. */
static void nothing_holds_a_tensor_once_its_collective_has_returned(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(5, 0, offer);
    gw_args held = on_ranks(scope, 5, "count_held", GW_NO_ARGS);
    for (size_t rank = 0; rank < 5; rank++)
        assert_int_equal(int_at(scope, held, rank), 0);
    leave_job();
}

static void views_queues_and_subsets(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(4, 0, offer);
    for (int64_t rows = 2; rows < 100000; rows *= 20000) {
        gw_value *result = on_ranks(scope, 3, "use_views", GW_ARGS(gw_int(scope, rows))).items[0];
        gw_args got = gw_items(scope, result);
        assert_same(scope, gw_slice(scope, got.items[0], 0, 0, 2),
                    FLOATS(scope, GW_SHAPE(2, 3), 1, 6, 1, 3, 6, 3));
        assert_same(scope, gw_select(scope, got.items[0], 0, -1),
                    FLOATS(scope, GW_SHAPE(3), 3, 6, 3));
        assert_same(scope, gw_items(scope, got.items[1]).items[1],
                    FLOATS(scope, GW_SHAPE(3, 2), 2, 3, 6, 6, 2, 3));
        assert_true(isnan(gw_as_float(scope, got.items[2])));
    }
    assert_same(scope, on_ranks(scope, 2, "queue_up", GW_NO_ARGS).items[1],
                gw_full(scope, GW_I64, GW_SHAPE(20000), 1 << 20));
    gw_args seen = on_ranks(scope, 4, "overlap", GW_NO_ARGS);
    assert_same(scope, seen.items[0], VECTOR(scope, 2, 0, 1));
    assert_same(scope, seen.items[2], VECTOR(scope, 2, 0, 1, 3, 2));
    assert_same(scope, seen.items[3], VECTOR(scope, 3, 2));
    leave_job();
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return serve_as_twin(argv[1], offer);
    enter_sandbox();
    const struct CMUnitTest tests[] = {
        job_test(each_matches_plain_loops_for_every_type_and_size),
        job_test(every_rank_gets_the_same_bits_and_the_ring_sends_no_more_than_it_must),
        job_test(nothing_holds_a_tensor_once_its_collective_has_returned),
        job_test(views_queues_and_subsets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

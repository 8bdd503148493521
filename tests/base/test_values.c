#include "base/buffer.h"
#include "base/dict.h"
#include "base/error.h"
#include "base/text.h"
#include "tests/support/check.h"

TEST(a_scope_keeps_its_first_error_and_then_does_nothing)
{
    gw_scope *failed = gw_scope_nest(scope, NULL);
    gw_fail(failed, GW_ERR_IO, "first %d", 1);
    gw_fail(failed, GW_ERR_INVALID, "second");
    assert_null(gw_int(failed, 1));
    assert_null(gw_relu(failed, gw_zeros(failed, GW_F32, GW_SHAPE(1))));
    assert_error(gw_scope_end(gw_scope_nest(failed, NULL)), GW_ERR_IO, "first 1");
    assert_error(gw_scope_end(failed), GW_ERR_IO, "first 1");
}

TEST(a_kept_value_outlives_its_scope)
{
    gw_scope *child = gw_scope_nest(scope, NULL);
    gw_value *kept = gw_keep(gw_list(child, GW_ARGS(gw_string(child, "kept"))));
    gw_value *adopted = gw_keep_in(scope, gw_int(child, 7));
    assert_ok(gw_scope_end(child));
    assert_string_equal(gw_as_string(scope, gw_arg(scope, gw_items(scope, kept), 0)), "kept");
    assert_int_equal(gw_as_int(scope, adopted), 7);
    gw_release(kept);
}

TEST(readers_convert_numbers_only_without_loss)
{
    assert_int_equal(gw_as_int(scope, gw_float(scope, -3)), -3);
    assert_near(gw_as_float(scope, gw_int(scope, 5)), 5, 0);
    assert_int_equal(gw_as_int(scope, INTEGERS(scope, GW_SHAPE(1), INT64_MAX)), INT64_MAX);
    assert_fails(GW_ERR_INVALID, "got 1.5", gw_as_int(trial, gw_float(trial, 1.5)));
    assert_fails(GW_ERR_INVALID, "got 1e+300", gw_as_int(trial, gw_float(trial, 1e300)));
    assert_fails(GW_ERR_INVALID, "got f32[2]",
                 gw_as_float(trial, FLOATS(trial, GW_SHAPE(2), 1, 2)));
}

TEST(misuse_names_what_was_expected)
{
    gw_value *map = gw_map(scope, GW_ARGS(gw_int(scope, 1), gw_nil(scope), gw_string(scope, "a"),
                                          gw_bool(scope, true)));
    assert_true(gw_as_bool(scope, gw_get(scope, map, "a")));
    assert_fails(GW_ERR_NOT_FOUND, "no key 'b'", gw_get(trial, map, "b"));
    assert_fails(GW_ERR_INVALID, "expected a string, got a map", gw_as_string(trial, map));
    assert_fails(GW_ERR_INVALID, "got NULL", gw_as_int(trial, NULL));
    assert_fails(GW_ERR_INVALID, "value 2 of 2 is NULL", gw_list(trial, GW_ARGS(map, NULL)));
    assert_fails(GW_ERR_INVALID, "in turn", gw_map(trial, GW_ARGS(map)));
    assert_fails(GW_ERR_INVALID, "at least 2 values", gw_arg(trial, GW_ARGS(map), 1));
    assert_fails(GW_ERR_CLOSED, "without a node", gw_call(trial, "a", "b", GW_NO_ARGS));
    assert_null(gw_int(NULL, 1));
    assert_error(gw_scope_end(NULL), GW_ERR_INVALID, "NULL");
}

TEST(strings_must_be_utf8)
{
    const char *broken[] = {"\xFF",         "\xC0\x80",         "\xE2\x82",
                            "\xED\xA0\x80", "\xF4\x90\x80\x80", "\x80"};
    for (size_t i = 0; i < GW_COUNT_OF(broken); i++)
        assert_fails(GW_ERR_INVALID, "UTF-8", gw_string(trial, broken[i]));
    assert_string_equal(gw_as_string(scope, gw_string(scope, "é€𝄞")), "é€𝄞");
}

TEST(nesting_stops_at_the_limit)
{
    gw_value *value = gw_nil(scope);
    for (int i = 0; i < GW_MAX_NESTING; i++)
        value = gw_list(scope, GW_ARGS(value));
    assert_fails(GW_ERR_LIMIT, "24 deep", gw_list(trial, GW_ARGS(value)));
}

TEST(options_from_an_earlier_header_get_the_later_defaults)
{
    gw_scope_options earlier = {.size = sizeof(size_t), .timeout_ms = -5};
    assert_ok(gw_scope_end(gw_scope_nest(scope, &earlier)));
    assert_error(gw_scope_end(gw_scope_nest(scope, &(gw_scope_options){0})), GW_ERR_INVALID,
                 "GW_SCOPE_OPTIONS");
    assert_error(gw_scope_end(gw_scope_nest(scope, &(gw_scope_options){.size = 999})),
                 GW_ERR_INVALID, "later gradwire");
}

TEST(an_error_is_one_printable_line_that_keeps_its_cause)
{
    assert_fails(GW_ERR_FAILED, "a b?[2J?", gw_fail(trial, GW_OK, "a\nb\033[2J\xFF"));
    gw_error error = {0};
    gw_error_set(&error, GW_ERR_IO, "the cause");
    for (int i = 0; i < 500; i++)
        gw_error_locate(&error, "hop € %d", i);
    assert_contains(error.text, "hop € 499: ...");
    assert_contains(error.text, "hop € 0: the cause");
    assert_true(gw_text_is_utf8(error.text, strlen(error.text)));
}

static void a_dict_agrees_with_an_array(void **state)
{
    (void)state;
    static char present[500];
    gw_dict dict = {0};
    for (uint64_t i = 0; i < 20000; i++) {
        uint64_t key = gw_hash(GW_KEY_OF(i)) % sizeof present;
        assert_ptr_equal(gw_dict_get(&dict, GW_KEY_OF(key)), present[key] ? &present[key] : NULL);
        present[key] = (char)(i % 3 != 0);
        if (present[key])
            assert_true(gw_dict_put(&dict, GW_KEY_OF(key), &present[key]));
        else
            gw_dict_remove(&dict, GW_KEY_OF(key));
    }
    gw_dict_walk walk = {.dict = &dict};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));)
        assert_int_equal((*(char *)entry->value)--, 1);
    assert_null(memchr(present, 1, sizeof present));
    gw_dict_clear(&dict, NULL);
}

static void buffers_are_aligned_and_large_ones_are_reused(void **state)
{
    (void)state;
    for (size_t size = 0; size < 1 << 22; size += size / 7 + 1) {
        gw_buffer *buffer = gw_buffer_create(size);
        uintptr_t first = (uintptr_t)memset(buffer->bytes, 1, size);
        gw_object_release(buffer);
        buffer = gw_buffer_create(size);
        assert_int_equal(first % 64, 0);
        assert_true(size < 1 << 14 || (uintptr_t)buffer->bytes == first);
        gw_object_release(buffer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scope_keeps_its_first_error_and_then_does_nothing),
        cmocka_unit_test(a_kept_value_outlives_its_scope),
        cmocka_unit_test(readers_convert_numbers_only_without_loss),
        cmocka_unit_test(misuse_names_what_was_expected),
        cmocka_unit_test(strings_must_be_utf8),
        cmocka_unit_test(nesting_stops_at_the_limit),
        cmocka_unit_test(options_from_an_earlier_header_get_the_later_defaults),
        cmocka_unit_test(an_error_is_one_printable_line_that_keeps_its_cause),
        cmocka_unit_test(a_dict_agrees_with_an_array),
        cmocka_unit_test(buffers_are_aligned_and_large_ones_are_reused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

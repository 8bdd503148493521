/* CMocka, and assertions about scopes and tensors. Assert only on the test's own thread. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/array.h"
#include "base/clock.h"

#include <gradwire/gradwire.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* ThreadSanitizer slows arithmetic about fiftyfold, so some tests repeat theirs less under it. */
#ifdef __SANITIZE_THREAD__
enum { THINNING = 5 };
#else
enum { THINNING = 1 };
#endif

/* A test that is given a scope, named `scope`, which must not have failed when the test ends. */
#define TEST(name)                                                                                 \
    static void name##_body(gw_scope *scope);                                                      \
    static void name(void **state)                                                                 \
    {                                                                                              \
        gw_scope *scope = gw_scope_begin(*state, NULL);                                            \
        name##_body(scope);                                                                        \
        assert_ok(gw_scope_end(scope));                                                            \
    }                                                                                              \
    static void name##_body(gw_scope *scope)

/* The same in a scope that records. */
#define RECORDING_TEST(name)                                                                       \
    static void name##_recorded(gw_scope *scope);                                                  \
    TEST(name)                                                                                     \
    {                                                                                              \
        gw_scope *step = begin_recording(scope);                                                   \
        name##_recorded(step);                                                                     \
        assert_ok(gw_scope_end(step));                                                             \
    }                                                                                              \
    static void name##_recorded(gw_scope *scope)

#define assert_ok(status) check_status(status, GW_OK, "", __FILE__, __LINE__)

/* The status is as expected, and gw_last_error has these words. */
#define assert_error(status, expected, words)                                                      \
    check_status(status, expected, words, __FILE__, __LINE__)

/* Runs the statements in a child of `scope`, named `trial`, which they must fail. */
#define assert_fails(expected, words, ...)                                                         \
    do {                                                                                           \
        gw_scope *trial = gw_scope_nest(scope, NULL);                                              \
        __VA_ARGS__;                                                                               \
        assert_error(gw_scope_end(trial), expected, words);                                        \
    } while (0)

#define assert_contains(text, words) check_contains(text, words, __FILE__, __LINE__)
#define assert_near(a, b, tolerance) check_near(a, b, tolerance, __FILE__, __LINE__)

/* The same type and shape, and elements within tolerance * (1 + |expected|). */
#define assert_close(scope, actual, expected, tolerance)                                           \
    check_close(scope, actual, expected, tolerance, __FILE__, __LINE__)
#define assert_same(scope, actual, expected) assert_close(scope, actual, expected, 0)

/* For what other threads or processes bring about. The limit is only there to end a failure. */
#define assert_eventually(condition)                                                               \
    for (gw_time limit = gw_deadline_after(30000); !(condition); sleep_ms(5))                      \
    assert_true(gw_now() < limit && #condition)

#define FLOATS(scope, shape, ...) gw_tensor_from(scope, GW_F32, shape, (float[]){__VA_ARGS__})
#define DOUBLES(scope, shape, ...) gw_tensor_from(scope, GW_F64, shape, (double[]){__VA_ARGS__})
#define INTEGERS(scope, shape, ...) gw_tensor_from(scope, GW_I64, shape, (int64_t[]){__VA_ARGS__})

/* Of f64. */
#define VECTOR(scope, ...)                                                                         \
    DOUBLES(scope, GW_SHAPE(GW_COUNT_OF(((double[]){__VA_ARGS__}))), __VA_ARGS__)
#define LEAF(scope, ...) gw_require_grad(scope, VECTOR(scope, __VA_ARGS__))
#define assert_gradient(scope, of, ...)                                                            \
    assert_same(scope, gw_gradient(scope, of), VECTOR(scope, __VA_ARGS__))

/* From -1 to 1. */
gw_value *noise(gw_scope *scope, uint64_t seed, gw_dtype dtype, gw_shape shape);
gw_scope *begin_recording(gw_scope *parent);
void sleep_ms(int64_t milliseconds);

/* The gradient of a loss of f64 inputs with respect to one of them, by central differences. */
typedef gw_value *loss_function(gw_scope *scope, gw_value *const *inputs, const void *data);
gw_value *finite_differences(gw_scope *scope, loss_function *loss, const void *data, gw_args inputs,
                             size_t which);

void check_status(gw_status actual, gw_status expected, const char *words, const char *file,
                  int line);
void check_contains(const char *text, const char *words, const char *file, int line);
void check_near(double actual, double expected, double tolerance, const char *file, int line);
void check_close(gw_scope *scope, gw_value *actual, gw_value *expected, double tolerance,
                 const char *file, int line);

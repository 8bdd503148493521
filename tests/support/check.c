#include "tests/support/check.h"

#include "kernels/tensor.h"

#include <unistd.h>

gw_value *noise(gw_scope *scope, uint64_t seed, gw_dtype dtype, gw_shape shape)
{
    return gw_uniform(scope, gw_generator_create(scope, seed), dtype, shape, -1, 1);
}

gw_scope *begin_recording(gw_scope *parent)
{
    return gw_scope_nest(parent, &GW_SCOPE_OPTIONS(.record_gradients = true));
}

void sleep_ms(int64_t milliseconds)
{
    for (gw_time until = gw_deadline_after(milliseconds); gw_now() < until;)
        usleep((useconds_t)(gw_milliseconds_until(until) * 1000));
}

gw_value *finite_differences(gw_scope *scope, loss_function *loss, const void *data, gw_args inputs,
                             size_t which)
{
    const double nudge = 1e-6;
    gw_value *moved[16];
    memcpy(moved, inputs.items, inputs.count * sizeof(gw_value *));
    gw_shape shape = gw_shape_of(scope, inputs.items[which]);
    gw_tensor *slopes = gw_as_readable(scope, gw_zeros(scope, GW_F64, shape));
    for (size_t i = 0; i < slopes->count; i++) {
        for (int sign = -1; sign <= 1; sign += 2) {
            gw_scope *probe = gw_scope_begin(NULL, NULL);
            moved[which] = gw_tensor_from(probe, GW_F64, shape,
                                          gw_tensor_data(probe, inputs.items[which], GW_F64));
            ((double *)gw_elements((gw_tensor *)moved[which]))[i] += sign * nudge;
            ((double *)gw_elements(slopes))[i] +=
                sign * gw_as_float(probe, loss(probe, moved, data)) / (2 * nudge);
            assert_ok(gw_scope_end(probe));
        }
    }
    return &slopes->value;
}

void check_status(gw_status actual, gw_status expected, const char *words, const char *file,
                  int line)
{
    if (actual != expected) {
        print_error("expected status %d, got %d: %s\n", expected, actual,
                    actual ? gw_last_error() : "");
        _fail(file, line);
    }
    check_contains(gw_last_error(), words, file, line);
}

/* So that a test can run on any GRADWIRE_DEVICE, an error may say "cuda f32[2]" for "f32[2]". */
static bool has_but_for_device(const char *text, const char *words)
{
    const char *prefix = "cuda ";
    char plain[1024];
    snprintf(plain, sizeof plain, "%s", text);
    for (char *found; (found = strstr(plain, prefix));)
        memmove(found, found + strlen(prefix), strlen(found + strlen(prefix)) + 1);
    return getenv("GRADWIRE_DEVICE") && strstr(plain, words);
}

void check_contains(const char *text, const char *words, const char *file, int line)
{
    if (!text || (!strstr(text, words) && !has_but_for_device(text, words))) {
        fprintf(stderr, "expected \"%s\" in:\n%s\n", words, text ? text : "NULL");
        _fail(file, line);
    }
}

void check_near(double actual, double expected, double tolerance, const char *file, int line)
{
    bool is_same = actual == expected || (isnan(actual) && isnan(expected));
    if (!is_same && !(fabs(actual - expected) <= tolerance)) {
        print_error("expected %.17g, got %.17g\n", expected, actual);
        _fail(file, line);
    }
}

void check_close(gw_scope *scope, gw_value *actual, gw_value *expected, double tolerance,
                 const char *file, int line)
{
    const gw_tensor *a = gw_as_readable(scope, actual);
    const gw_tensor *b = gw_as_readable(scope, expected);
    check_status(gw_scope_status(scope), GW_OK, "", file, line);
    check_contains(GW_SHOW(&a->layout), GW_SHOW(&b->layout), file, line);
    for (size_t i = 0; i < a->count; i++) {
        double wanted = gw_element_as_float(b, i);
        check_near(gw_element_as_float(a, i), wanted, tolerance * (1 + fabs(wanted)), file, line);
    }
}

/* Tensors as text for people. */
#include "kernels/sparse.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { MOST_SHOWN_WHOLE = 1000, CORNER = 3, LINE_WIDTH = 100 };

/* The elements are visited three times: to choose a notation, to measure, and to print. */
typedef struct printer {
    const gw_tensor *tensor;
    enum { SURVEYING, MEASURING, PRINTING } stage;
    double largest, smallest; /* of the finite magnitudes above 0 */
    bool has_fractions;
    int width;
    FILE *to;
} printer;

static void spell(const printer *out, size_t index, char text[32])
{
    gw_dtype dtype = out->tensor->layout.dtype;
    double number = gw_element_as_float(out->tensor, index);
    if (dtype == GW_BOOLEAN)
        snprintf(text, 32, "%s", number != 0 ? "true" : "false");
    else if (!gw_dtype_is_float(dtype))
        snprintf(text, 32, "%" PRId64, gw_element_as_int(out->tensor, index));
    else if (isnan(number)) /* whatever its sign */
        snprintf(text, 32, "nan");
    else if (out->largest >= 1e8 || (out->smallest < 1e-4 && out->largest < 0.1))
        snprintf(text, 32, "%.4e", number);
    else
        snprintf(text, 32, "%.*f", out->has_fractions ? 4 : 0, number);
}

static void visit_element(printer *out, size_t index)
{
    char text[32];
    double magnitude = fabs(gw_element_as_float(out->tensor, index));
    if (out->stage != SURVEYING) {
        spell(out, index, text);
        out->width = (int)strlen(text) > out->width ? (int)strlen(text) : out->width;
        if (out->stage == PRINTING)
            fprintf(out->to, "%*s", out->width, text);
    } else if (isfinite(magnitude) && magnitude > 0) {
        out->largest = fmax(out->largest, magnitude);
        out->smallest = fmin(out->smallest, magnitude);
        out->has_fractions |= magnitude != trunc(magnitude);
    }
}

static void put(const printer *out, const char *text, int indent)
{
    if (out->stage == PRINTING)
        fprintf(out->to, "%s%*s", text, indent, "");
}

static void visit(printer *out, size_t axis, size_t index)
{
    const gw_layout *layout = &out->tensor->layout;
    if (axis == layout->rank) {
        visit_element(out, index);
        return;
    }
    size_t size = (size_t)layout->dims[axis];
    size_t below = layout->rank - axis - 1;
    size_t on_a_line = (LINE_WIDTH - layout->rank) / (size_t)(out->width + 2);
    bool is_cut = out->tensor->count > MOST_SHOWN_WHOLE && size > 2 * CORNER;
    put(out, "[", 0);
    for (size_t i = 0; i < size; i++) {
        if (i && (below || (!is_cut && i % on_a_line == 0)))
            put(out, below > 1 ? ",\n\n" : ",\n", (int)axis + 1);
        else if (i)
            put(out, ", ", 0);
        if (is_cut && i == CORNER) {
            put(out, "...", 0);
            i = size - CORNER - 1;
        } else {
            visit(out, axis + 1, index * size + i);
        }
    }
    put(out, "]", 0);
}

static void print_dense(gw_scope *scope, const gw_tensor *tensor, FILE *to)
{
    fputs(GW_SHOW(&tensor->layout), to);
    if (!gw_has_elements(tensor) || !tensor->count ||
        !(tensor = gw_as_readable(scope, &tensor->value)))
        return;
    fputc(tensor->layout.rank > 1 || tensor->count > 2 * CORNER ? '\n' : ' ', to);
    printer out = {.tensor = tensor, .smallest = INFINITY, .to = to};
    for (; out.stage <= PRINTING; out.stage++)
        visit(&out, 0, 0);
}

const char *gw_format(gw_scope *scope, gw_value *tensor)
{
    bool is_sparse = gw_kind_of(tensor) == GW_SPARSE;
    const gw_tensor *dense =
        gw_as_tensor(scope, is_sparse ? gw_sparse_values(scope, tensor) : tensor);
    if (!dense)
        return "";
    char *text = NULL;
    size_t length = 0;
    FILE *to = open_memstream(&text, &length);
    if (to && is_sparse) {
        if (gw_is_keyed(tensor))
            fputs("sparse\nkeys ", to);
        else
            fprintf(to, "sparse, %" PRId64 " rows\nindices ", gw_sparse_height(scope, tensor));
        print_dense(scope, (const gw_tensor *)((const gw_sequence *)tensor)->items[1], to);
        fputs("\nvalues ", to);
    }
    if (to)
        print_dense(scope, dense, to);
    if (!to || (ferror(to) | fclose(to)) || !text)
        gw_scope_no_memory(scope);
    const char *kept = gw_ok(scope) ? gw_as_string(scope, gw_string(scope, text)) : "";
    free(text);
    return kept;
}

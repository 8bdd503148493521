#include "io/formats/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define MARK "\x93NUMPY"

enum {
    MARK_SIZE = sizeof MARK - 1,
    LENGTH_AT = MARK_SIZE + 2,
    LONGEST_HEADER = 1 << 20,
    ALIGNMENT = 64
};

static const char *const type_names[GW_DTYPE_COUNT] = {"f4", "f8", "i8", "i4",
                                                       "u1", "f2", "",   "b1"};

bool gw_is_npy(const unsigned char *start, size_t length)
{
    return length >= MARK_SIZE && memcmp(start, MARK, MARK_SIZE) == 0;
}

/* Where the value of that key starts, or "". */
static const char *value_of(gw_scope *scope, const char *header, const char *key)
{
    const char *at = strstr(header, key);
    if (!at) {
        gw_fail(scope, GW_ERR_INVALID, "its header has no %s", key);
        return "";
    }
    at += strlen(key);
    at += strspn(at, "'\"") ? 1 : 0;
    return at + strspn(at, ": ");
}

static void read_type(gw_scope *scope, const char *text, gw_stored_array *array)
{
    char order[2];
    char type[16];
    if (sscanf(text, "%*1['\"]%1[<>|=]%15[^'\"]", order, type) != 2) {
        gw_fail(scope, GW_ERR_INVALID, "it is not an array of plain numbers");
        return;
    }
    array->is_big_endian = *order == '>';
    for (int dtype = 0; dtype < GW_DTYPE_COUNT; dtype++) {
        if (strcmp(type, type_names[dtype]) == 0) {
            array->layout.dtype = (gw_dtype)dtype;
            return;
        }
    }
    gw_fail(scope, GW_ERR_INVALID, "its type is '%s%s'%s; save it as float32 or float64", order,
            type, *type == 'O' ? ", which is pickled objects" : "");
}

/* Python 2 wrote an L after each size. */
static void read_shape(gw_scope *scope, const char *text, gw_layout *layout)
{
    bool is_sound = *text == '(';
    for (text += is_sound; is_sound && *(text += strspn(text, "L, ")) != ')';) {
        char *end;
        errno = 0;
        int64_t size = strtoll(text, &end, 10);
        if (layout->rank == GW_MAX_RANK)
            gw_fail(scope, GW_ERR_LIMIT, "a tensor has at most %d dimensions", GW_MAX_RANK);
        if ((is_sound = gw_ok(scope) && end != text && !errno))
            layout->dims[layout->rank++] = size;
        text = end;
    }
    if (!is_sound)
        gw_fail(scope, GW_ERR_INVALID, "the shape in its header is malformed");
}

/* Sets where the elements start. */
static const char *read_header(gw_scope *scope, const gw_buffer *file, size_t *end)
{
    const unsigned char *bytes = (const unsigned char *)file->bytes;
    unsigned version = file->size > LENGTH_AT ? bytes[MARK_SIZE] : 1;
    size_t start = LENGTH_AT + (version == 1 ? 2 : 4);
    size_t length = 0;
    for (size_t i = start; start <= file->size && i-- > LENGTH_AT;)
        length = length << 8 | bytes[i];
    if (!gw_is_npy(bytes, file->size))
        gw_fail(scope, GW_ERR_INVALID, "it is not a .npy file");
    else if (version < 1 || version > 3)
        gw_fail(scope, GW_ERR_INVALID, "it is of .npy version %u; 1 to 3 are known", version);
    else if (length > LONGEST_HEADER)
        gw_fail(scope, GW_ERR_LIMIT, "its header has over %d bytes", LONGEST_HEADER);
    else if ((*end = start + length) > file->size)
        gw_fail(scope, GW_ERR_INVALID, "the file is cut short inside its header");
    char *header = gw_scope_allocate(scope, length + 1, 1);
    return header ? memcpy(header, bytes + start, length) : "";
}

gw_stored_array gw_npy_read(gw_scope *scope, gw_buffer *file)
{
    gw_stored_array array = {.name = "", .file = file};
    if (!gw_ok(scope))
        return array;
    const char *header = read_header(scope, file, &array.offset);
    read_type(scope, value_of(scope, header, "descr"), &array);
    array.is_column_major = *value_of(scope, header, "fortran_order") == 'T';
    read_shape(scope, value_of(scope, header, "shape"), &array.layout);
    array.size = file->size - array.offset;
    if (!gw_shape_fills(&array.layout, gw_dtype_size(array.layout.dtype), array.size))
        gw_fail(scope, GW_ERR_INVALID,
                "the file is cut short or too long: %zu bytes do not make %s", array.size,
                GW_SHOW(&array.layout));
    return array;
}

void gw_npy_write_header(gw_scope *scope, gw_sink sink, const gw_layout *layout)
{
    enum { START = LENGTH_AT + 2 };
    char header[8 * ALIGNMENT] = MARK "\1";
    char *end = header + START;
    end += sprintf(end, "{'descr': '<%s', 'fortran_order': False, 'shape': (",
                   type_names[layout->dtype]);
    for (size_t i = 0; i < layout->rank; i++)
        end += sprintf(end, "%" PRId64 ",", layout->dims[i]);
    end += sprintf(end, "), }");
    size_t size = ((size_t)(end - header) / ALIGNMENT + 1) * ALIGNMENT;
    memset(end, ' ', (size_t)(header + size - end));
    header[size - 1] = '\n';
    header[LENGTH_AT] = (char)((size - START) & 0xFF);
    header[LENGTH_AT + 1] = (char)((size - START) >> 8);
    gw_sink_write(scope, sink, header, size);
}

/* The trace goes in as a line of JSON and then columns of integers, packed with gzip and in base64.
 * So no name is ever a part of the HTML, and a million spans load in a moment. page/data.js reads
 * it. */
#include "cli/trace/page.h"

#include "cli/json.h"
#include "cli/table.h"
#include "io/gzip.h"
#include "io/trace/edges.h"

#include <libdeflate.h>
#include <sodium.h>

/* From cmake/page.cmake: the page up to where the trace goes, and the rest of it. */
extern const unsigned char gw_page_head[], gw_page_tail[];

typedef struct parcel {
    gw_scope *scope;
    GW_ARRAY(char) columns;
    gw_row index; /* each column's name and length */
} parcel;

/* The field of each item, as its difference from the one before, which packs far better. Those are
 * below 2^53, and are written seven bits at a time with the sign in the lowest. */
static void add_column(parcel *out, const char *name, const void *first, size_t count,
                       size_t stride, size_t width)
{
    if (!GW_RESERVE(out->columns, 10 * count)) {
        gw_scope_no_memory(out->scope);
        return;
    }
    gw_row_put(&out->index, name, gw_int(out->scope, (int64_t)count));
    int64_t before = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t number = 0;
        memcpy(&number, (const char *)first + i * stride, width);
        uint64_t bits = (uint64_t)llabs(number - before) << 1 | (uint64_t)(number < before);
        before = number;
        do
            out->columns.items[out->columns.count++] = (char)(bits > 127 ? bits | 128 : bits);
        while (bits >>= 7);
    }
}

#define ADD_COLUMN(out, name, items, count, field)                                                 \
    add_column(out, name, (count) ? &(items)->field : NULL, count, sizeof *(items),                \
               sizeof(items)->field)

static void add_spans(parcel *out, const gw_timeline *timeline)
{
    const gw_span *spans = timeline->spans.items;
    size_t count = timeline->spans.count;
    ADD_COLUMN(out, "start", spans, count, start);
    ADD_COLUMN(out, "end", spans, count, end);
    ADD_COLUMN(out, "arrived", spans, count, arrived);
    ADD_COLUMN(out, "cause", spans, count, cause);
    ADD_COLUMN(out, "origin", spans, count, origin);
    ADD_COLUMN(out, "amount", spans, count, amount);
    ADD_COLUMN(out, "node", spans, count, node);
    ADD_COLUMN(out, "thread", spans, count, thread);
    ADD_COLUMN(out, "peer", spans, count, peer);
    ADD_COLUMN(out, "name", spans, count, name);
    ADD_COLUMN(out, "details", spans, count, details);
    ADD_COLUMN(out, "kind", spans, count, kind);
    ADD_COLUMN(out, "style", spans, count, style);
    ADD_COLUMN(out, "failed", spans, count, has_failed);
    ADD_COLUMN(out, "parent", timeline->kin, count, parent);
    ADD_COLUMN(out, "loose", timeline->kin, count, is_loose);
    ADD_COLUMN(out, "feedFrom", timeline->feeds.items, timeline->feeds.count, from);
    ADD_COLUMN(out, "feedTo", timeline->feeds.items, timeline->feeds.count, to);
    add_column(out, "text", timeline->text.items, timeline->text.count, 1, 1);
}

static void add_edges(parcel *out, gw_edges edges)
{
    ADD_COLUMN(out, "edgeCall", edges.items, edges.count, call);
    ADD_COLUMN(out, "edgeServe", edges.items, edges.count, serve);
    ADD_COLUMN(out, "edgeQueue", edges.items, edges.count, queue);
    ADD_COLUMN(out, "edgeWire", edges.items, edges.count, wire);
    ADD_COLUMN(out, "edgeCompute", edges.items, edges.count, compute);
    ADD_COLUMN(out, "edgeWaiting", edges.items, edges.count, waiting);
}

static void add_paths(parcel *out, gw_steps *steps)
{
    gw_scope *scope = out->scope;
    size_t count = steps->all.count;
    size_t *ends = gw_scope_allocate(scope, count, sizeof *ends);
    gw_legs all = {0};
    for (size_t i = 0; i < count && gw_ok(scope); i++) {
        const gw_legs *path = gw_critical_path(scope, steps, steps->all.items[i]);
        GW_EACH_OF (const gw_leg, leg, *path) {
            if (!GW_PUSH(all, *leg))
                gw_scope_no_memory(scope);
        }
        ends[i] = all.count;
    }
    if (gw_ok(scope)) {
        add_column(out, "step", steps->all.items, count, sizeof(uint32_t), sizeof(uint32_t));
        add_column(out, "pathEnd", ends, count, sizeof *ends, sizeof *ends);
        ADD_COLUMN(out, "legDuration", all.items, all.count, duration);
        ADD_COLUMN(out, "legSpan", all.items, all.count, span);
        ADD_COLUMN(out, "legNode", all.items, all.count, track);
        ADD_COLUMN(out, "legKind", all.items, all.count, kind);
    }
    GW_CLEAR(all);
}

static gw_value *list_of_names(gw_scope *scope, const char *const *names, size_t count)
{
    gw_row items = {.scope = scope};
    for (size_t i = 0; i < count; i++)
        gw_row_add(&items, gw_string(scope, names[i]));
    return gw_list(scope, gw_row_args(&items));
}

/* Returns the bytes, which are the caller's to free. */
static char *join(parcel *out, gw_value *summary, const char *title, size_t *size)
{
    gw_scope *scope = out->scope;
    gw_row about = {.scope = scope};
    gw_row_put(&about, "title", gw_string(scope, gw_printable(scope, basename(title))));
    gw_row_put(&about, "summary", summary);
    gw_row_put(&about, "kinds", list_of_names(scope, gw_span_kind_names, GW_SPAN_FEED));
    gw_row_put(&about, "styles", list_of_names(scope, gw_call_style_names, GW_STYLE_COUNT));
    gw_row_put(&about, "causes", list_of_names(scope, gw_leg_kind_names, GW_LEG_KIND_COUNT));
    gw_row_put(&about, "columns", gw_map(scope, gw_row_args(&out->index)));
    char *bytes = NULL;
    FILE *whole = gw_ok(scope) ? open_memstream(&bytes, size) : NULL;
    if (!whole)
        return gw_scope_no_memory(scope);
    gw_value_print_json(scope, gw_map(scope, gw_row_args(&about)), whole);
    fputc('\n', whole);
    fwrite(out->columns.items, 1, out->columns.count, whole);
    bool is_whole = !ferror(whole);
    if (fclose(whole) != 0 || !is_whole)
        gw_scope_no_memory(scope);
    return bytes;
}

static const char *pack(gw_scope *scope, const char *bytes, size_t size)
{
    enum { QUICK = 3 };
    struct libdeflate_compressor *gzip = gw_ok(scope) ? libdeflate_alloc_compressor(QUICK) : NULL;
    if (!gzip)
        return gw_scope_no_memory(scope);
    size_t room = libdeflate_gzip_compress_bound(gzip, size);
    unsigned char *packed = gw_scope_allocate(scope, room, 1);
    size = packed ? libdeflate_gzip_compress(gzip, bytes, size, packed, room) : 0;
    libdeflate_free_compressor(gzip);
    room = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);
    char *text = gw_scope_allocate(scope, room, 1);
    return text ? sodium_bin2base64(text, room, packed, size, sodium_base64_VARIANT_ORIGINAL)
                : NULL;
}

void gw_write_trace_page(gw_scope *scope, gw_steps *steps, gw_value *summary, const char *title,
                         const char *uri)
{
    if (!gw_ok(scope))
        return;
    gw_output *output = gw_output_by_name(scope, uri);
    parcel out = {scope, .index = {.scope = scope}};
    add_spans(&out, steps->timeline);
    add_edges(&out, gw_timeline_edges(scope, steps->timeline));
    add_paths(&out, steps);
    size_t size = 0;
    char *bytes = join(&out, summary, title, &size);
    GW_CLEAR(out.columns);
    const char *pieces[] = {(const char *)gw_page_head, pack(scope, bytes, size),
                            (const char *)gw_page_tail};
    free(bytes);
    for (size_t i = 0; i < GW_COUNT_OF(pieces) && pieces[i]; i++)
        gw_output_write(scope, output, pieces[i], strlen(pieces[i]));
    gw_output_finish(scope, output);
    gw_error_locate(&scope->error, "cannot write %s", uri);
}

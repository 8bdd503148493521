#include "io/trace_file.h"

#include "base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

struct gw_trace_file {
    FILE *file;
    int64_t epoch; /* times count from here, which keeps them exact in a viewer's doubles */
    int64_t events, spans, dropped;
    int failure; /* the errno of the first write that failed */
    char path[];
};

static const char *const categories[GW_SPAN_CATEGORY_COUNT] = {
    [GW_SPAN_CALL] = "call",
    [GW_SPAN_WAIT] = "wait",
    [GW_SPAN_SERVE] = "serve",
    [GW_SPAN_REPLY] = "reply",
    [GW_SPAN_OP] = "op",
    [GW_SPAN_BACKWARD] = "backward",
    [GW_SPAN_GRADIENT] = "gradient",
    [GW_SPAN_OPTIMIZER] = "optimizer",
    [GW_SPAN_COLLECTIVE] = "collective",
};

static void check(gw_trace_file *trace, bool written)
{
    if (!written && !trace->failure)
        trace->failure = errno ? errno : EIO;
}

gw_trace_file *gw_trace_file_open(const char *path, gw_error *error)
{
    gw_trace_file *trace = calloc(1, sizeof *trace + strlen(path) + 1);
    if (trace)
        trace->file = fopen(path, "we");
    if (!trace || !trace->file) {
        gw_error_set(error, GW_ERR_IO, "cannot write the trace to %s: %s", path, strerror(errno));
        free(trace);
        return NULL;
    }
    memcpy(trace->path, path, strlen(path));
    trace->epoch = gw_wall_clock();
    check(trace, fputs("{\"traceEvents\":[\n", trace->file) >= 0);
    return trace;
}

/* Takes the event, which is NULL if it could not be made. */
static void write_event(gw_trace_file *trace, json_t *event)
{
    char line[1024];
    size_t length = json_dumpb(event, line, sizeof line, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(event);
    if (!length || length > sizeof line) {
        trace->dropped++;
        return;
    }
    check(trace, !trace->events++ || fputs(",\n", trace->file) >= 0);
    check(trace, fwrite(line, 1, length, trace->file) == length);
}

void gw_trace_file_add_track(gw_trace_file *trace, uint32_t node, const char *name,
                             int64_t position)
{
    write_event(trace, json_pack("{ss ss sI s{ss}}", "ph", "M", "name", "process_name", "pid",
                                 (json_int_t)node, "args", "name", name));
    write_event(trace, json_pack("{ss ss sI s{sI}}", "ph", "M", "name", "process_sort_index", "pid",
                                 (json_int_t)node, "args", "sort_index", (json_int_t)position));
}

void gw_trace_file_add_span(gw_trace_file *trace, uint32_t node, const gw_span *span)
{
    static const char *const phases[GW_SPAN_KIND_COUNT] = {
        [GW_SPAN_SLICE] = "X", [GW_SPAN_ARROW_START] = "s", [GW_SPAN_ARROW_END] = "f"};
    if (trace->spans++ >= GW_MOST_TRACE_SPANS) {
        trace->dropped++;
        return;
    }
    const char *category = categories[span->category];
    bool is_slice = span->kind == GW_SPAN_SLICE;
    json_t *event =
        json_pack("{ss ss ss sI sI sf}", "ph", phases[span->kind], "cat", category, "name",
                  is_slice ? span->name : category, "pid", (json_int_t)node, "tid",
                  (json_int_t)span->thread, "ts", (double)(span->start - trace->epoch) / 1000);
    if (is_slice) {
        json_object_set_new(event, "dur", json_real((double)span->duration / 1000));
    } else {
        /* A call and its reply share a number, and viewers pair arrows by the id alone. */
        json_object_set_new(event, "id",
                            json_sprintf("0x%" PRIx64, span->arrow * GW_SPAN_CATEGORY_COUNT +
                                                           (uint64_t)span->category));
        /* Without this an arrow ends at the next slice, not at the one around it. */
        if (span->kind == GW_SPAN_ARROW_END)
            json_object_set_new(event, "bp", json_string("e"));
    }
    write_event(trace, event);
}

void gw_trace_file_count_dropped(gw_trace_file *trace, int64_t spans)
{
    trace->dropped += spans;
}

bool gw_trace_file_close(gw_trace_file *trace, gw_error *error)
{
    if (!trace)
        return true;
    check(trace, fprintf(trace->file,
                         "\n],\"otherData\":{\"gradwire\":\"" GW_VERSION
                         "\",\"dropped_spans\":%" PRId64 "}}\n",
                         trace->dropped) > 0);
    check(trace, fclose(trace->file) == 0);
    bool whole =
        !trace->failure || gw_error_set(error, GW_ERR_IO, "cannot write the trace to %s: %s",
                                        trace->path, strerror(trace->failure));
    free(trace);
    return whole;
}

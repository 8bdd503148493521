/* The file is cut into its events as it streams by, and Jansson parses a few at a time, on all
 * cores. As one tree, a large trace would take gigabytes. */
#include "io/trace/chrome.h"

#include "base/text.h"
#include "io/source.h"
#include "kernels/cpu/team.h"

#include <jansson.h>
#include <math.h>

enum {
    LONGEST_PIECE = 32 << 20,
    QUEUED_EVENTS = 1024,
    EVENT_COST = 16000,
    IN_DOCUMENT = 1,
    AMONG_EVENTS = 2
};
#define EVENTS_KEY "\"traceEvents\":"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

typedef GW_ARRAY(char) piece;

/* All that is kept of an event's tree. */
typedef struct reading {
    enum { DAMAGED, NO_SPAN, A_SPAN } verdict;
    gw_span span;                  /* without its texts */
    json_t *name, *shapes, *feeds; /* held */
} reading;

typedef struct queued_event {
    size_t number, start, length;
    reading read;
} queued_event;

typedef struct reader {
    gw_timeline *timeline;
    piece rest;  /* the document without its events */
    piece event; /* those in the queue, and from `event_start` the one that is coming */
    queued_event *queue;
    size_t queued, event_start;
    size_t depth, events, first_bad_event;
    bool has_begun, is_in_events, is_in_string, is_escaped;
} reader;

static gw_time time_in(const json_t *object, const char *key)
{
    const json_t *field = json_object_get(object, key);
    double time = json_number_value(field) * 1000;
    return (!field || json_is_number(field)) && fabs(time) <= (double)GW_LATEST_TRACE_TIME
               ? llround(time)
               : 2 * GW_LATEST_TRACE_TIME;
}

/* A tool that has rewritten the file may have made 1.0 of 1. */
static int64_t whole(const json_t *number)
{
    return fabs(json_number_value(number)) <= 0x1p62 ? (int64_t)json_number_value(number) : -1;
}

static int64_t integer_in(const json_t *object, const char *key)
{
    return whole(json_object_get(object, key));
}

static const char *text_of(const json_t *string)
{
    return json_is_string(string) ? json_string_value(string) : "";
}

static const char *text_in(const json_t *object, const char *key)
{
    return text_of(json_object_get(object, key));
}

static uint8_t index_among(const char *const *names, uint8_t count, const char *name)
{
    uint8_t index = 0;
    while (index < count && strcmp(names[index], name) != 0)
        index++;
    return index;
}

static reading read_event(const json_t *event)
{
    if (!json_is_object(event))
        return (reading){.verdict = DAMAGED};
    if (strcmp(text_in(event, "ph"), "X") != 0 ||
        strcmp(text_in(event, "cat"), GW_ARROW_CARRIER) == 0)
        return (reading){.verdict = NO_SPAN};
    const json_t *args = json_object_get(event, "args");
    const char *style = text_in(args, "style");
    gw_span span = {
        .kind = index_among(gw_span_kind_names, GW_SPAN_FEED, text_in(event, "cat")),
        .style = *style ? index_among(gw_call_style_names, GW_STYLE_COUNT, style) : 0,
        .start = time_in(event, "ts"),
        .id = (uint64_t)integer_in(args, "id"),
        .cause = (uint64_t)integer_in(args, "cause"),
        .node = (uint32_t)integer_in(event, "pid"),
        .thread = (uint32_t)(json_object_get(args, "thread") ? integer_in(args, "thread")
                                                             : integer_in(event, "tid")),
        .peer = (uint32_t)integer_in(args, "peer"),
        .has_failed = json_is_true(json_object_get(args, "failed")),
    };
    if (span.kind == GW_SPAN_FEED || !span.id || !span.node)
        return (reading){.verdict = DAMAGED};
    span.end = span.start + time_in(event, "dur");
    span.arrived = json_object_get(args, "arrived") ? time_in(args, "arrived") : span.start;
    span.origin = (uint64_t)integer_in(args, span.kind == GW_SPAN_BACKWARD ? "forward" : "call");
    span.amount = integer_in(args, span.kind == GW_SPAN_STEP ? "step" : "bytes");
    return (reading){A_SPAN, span, json_incref(json_object_get(event, "name")),
                     json_incref(json_object_get(args, "shapes")),
                     json_incref(json_object_get(args, "feeds"))};
}

static void forget(reading *read)
{
    json_decref(read->name);
    json_decref(read->shapes);
    json_decref(read->feeds);
}

static bool add_span(gw_scope *scope, gw_timeline *timeline, const reading *read)
{
    gw_span span = read->span;
    span.name = gw_timeline_intern(scope, timeline, text_of(read->name));
    span.details = gw_timeline_intern(scope, timeline, text_of(read->shapes));
    for (size_t i = 0; i < json_array_size(read->feeds); i++)
        gw_timeline_add_feed(scope, timeline, span.id,
                             (uint64_t)whole(json_array_get(read->feeds, i)));
    return span.start >= 0 && span.arrived >= 0 && gw_timeline_add(scope, timeline, &span);
}

static bool starts_with(const char *text, size_t length, const char *start)
{
    return length > strlen(start) && memcmp(text, start, strlen(start)) == 0;
}

/* Over half of the events only draw, for viewers, what the spans say. */
static bool is_for_viewers(const char *event, size_t length)
{
    return (starts_with(event, length, "{\"ph\":\"") &&
            !starts_with(event, length, "{\"ph\":\"X")) ||
           starts_with(event, length, "{\"ph\":\"X\",\"cat\":\"" GW_ARROW_CARRIER "\"");
}

/* A tree is read and freed while it is in this core's cache. The thread also frees what it kept the
 * last time, which malloc does far more quickly than for another's. */
static void parse_events(void *state, size_t begin, size_t end)
{
    reader *self = state;
    for (queued_event *each = self->queue + begin; each < self->queue + end; each++) {
        forget(&each->read);
        json_t *event = json_loadb(self->event.items + each->start, each->length, 0, NULL);
        each->read = read_event(event);
        json_decref(event);
    }
}

/* Whether a bad one is damage, or another program's, shows only at the end. */
static void take_queue(gw_scope *scope, reader *self)
{
    gw_cpu_share_out(self->queued, EVENT_COST, parse_events, self);
    for (size_t i = 0; i < self->queued && gw_ok(scope); i++) {
        const reading *read = &self->queue[i].read;
        if (read->verdict == NO_SPAN ||
            (read->verdict == A_SPAN && add_span(scope, self->timeline, read)))
            continue;
        if (!self->first_bad_event || self->queue[i].number < self->first_bad_event)
            self->first_bad_event = self->queue[i].number;
    }
    self->queued = self->event.count = self->event_start = 0;
}

static void take_event(gw_scope *scope, reader *self)
{
    size_t length = self->event.count - self->event_start;
    self->events++;
    if (self->first_bad_event || is_for_viewers(self->event.items + self->event_start, length)) {
        self->event.count = self->event_start;
        return;
    }
    queued_event *next = &self->queue[self->queued++];
    *next = (queued_event){self->events, self->event_start, length, next->read};
    self->event_start = self->event.count;
    if (self->queued == QUEUED_EVENTS || self->event.count > LONGEST_PIECE / 2)
        take_queue(scope, self);
}

static bool ends_with(const piece *text, const char *ending)
{
    size_t length = strlen(ending);
    return text->count >= length && memcmp(text->items + text->count - length, ending, length) == 0;
}

static void take_structure(gw_scope *scope, reader *self, char byte)
{
    bool opens = byte == '{' || byte == '[';
    bool closes = byte == '}' || byte == ']';
    if (!self->depth && (byte != '{' || self->has_begun)) {
        gw_fail(scope, GW_ERR_INVALID,
                self->has_begun ? "it is damaged: there is more after its end"
                                : "it is not a trace that gradwire wrote");
        return;
    }
    self->has_begun = true;
    bool is_between = self->is_in_events && self->depth == AMONG_EVENTS;
    if (is_between && !opens && !closes) {
        if (byte != ',' && !self->first_bad_event)
            self->first_bad_event = self->events + 1;
        return;
    }
    bool begins_events =
        byte == '[' && self->depth == IN_DOCUMENT && ends_with(&self->rest, EVENTS_KEY);
    self->is_in_events &= !(is_between && closes);
    piece *to = self->is_in_events ? &self->event : &self->rest;
    to->items[to->count++] = byte;
    self->is_in_events |= begins_events;
    self->is_in_string = byte == '"';
    self->depth = self->depth + opens - closes;
    if (closes && self->is_in_events && self->depth == AMONG_EVENTS)
        take_event(scope, self);
}

/* Within an event, up to the next byte that may change the depth, or is an escape. */
static const char *copy_plain(reader *self, const char *at, const char *end)
{
    static const bool matters[256] = {
        ['{'] = true, ['}'] = true, ['['] = true, [']'] = true, ['\\'] = true};
    const char *first = at;
    bool is_in_string = self->is_in_string;
    for (; at < end && !matters[(unsigned char)*at]; at++)
        is_in_string ^= *at == '"';
    memcpy(self->event.items + self->event.count, first, (size_t)(at - first));
    self->event.count += (size_t)(at - first);
    self->is_in_string = is_in_string;
    return at;
}

static void take_bytes(gw_scope *scope, void *state, const unsigned char *bytes, size_t length)
{
    reader *self = state;
    if (self->rest.count > LONGEST_PIECE || self->event.count > LONGEST_PIECE)
        gw_fail(scope, GW_ERR_INVALID, "it is not a trace that gradwire wrote");
    else if (!GW_RESERVE(self->rest, length) || !GW_RESERVE(self->event, length))
        gw_scope_no_memory(scope);
    for (const char *at = (const char *)bytes, *end = at + length; at < end && gw_ok(scope); at++) {
        if (self->is_in_events && self->depth > AMONG_EVENTS && !self->is_escaped &&
            (at = copy_plain(self, at, end)) == end)
            break;
        if (self->is_in_string) {
            piece *to = self->is_in_events ? &self->event : &self->rest;
            to->items[to->count++] = *at;
            self->is_in_string = self->is_escaped || *at != '"';
            self->is_escaped = !self->is_escaped && *at == '\\';
        } else if (*at != ' ' && *at != '\n' && *at != '\r' && *at != '\t' &&
                   (self->has_begun || !*at || !strchr(BYTE_ORDER_MARK, *at))) {
            take_structure(scope, self, *at);
        }
    }
}

static void add_tracks(gw_scope *scope, gw_timeline *timeline, const json_t *nodes)
{
    for (size_t i = 0; i < json_array_size(nodes) && gw_ok(scope); i++) {
        const json_t *node = json_array_get(nodes, i);
        gw_track *track = gw_timeline_track(scope, timeline, (uint32_t)integer_in(node, "pid"));
        if (!track)
            return;
        gw_text_copy(track->name, sizeof track->name, text_in(node, "name"));
        track->position = (int64_t)i;
        track->dropped = integer_in(node, "dropped_spans") & ((INT64_C(1) << 45) - 1);
        track->is_complete = json_is_true(json_object_get(node, "complete"));
        track->clock_offset = time_in(node, "clock_offset");
        track->clock_error = time_in(node, "clock_error");
    }
}

static void conclude(gw_scope *scope, reader *self)
{
    if (!self->has_begun)
        gw_fail(scope, GW_ERR_INVALID, "it is empty");
    if (self->depth && self->events && !self->first_bad_event)
        gw_fail(scope, GW_ERR_INVALID, "it is cut short, after %zu events", self->events);
    if (self->depth)
        gw_fail(scope, GW_ERR_INVALID, "it is cut short, or not a trace that gradwire wrote");
    json_t *rest = gw_ok(scope) ? json_loadb(self->rest.items, self->rest.count, 0, NULL) : NULL;
    const json_t *about = json_object_get(rest, "otherData");
    if (!rest)
        gw_fail(scope, GW_ERR_INVALID, "it is not valid JSON");
    else if (!json_object_get(about, "gradwire") || integer_in(about, "format") < 1 ||
             !json_is_array(json_object_get(rest, "traceEvents")))
        gw_fail(scope, GW_ERR_INVALID, "it is JSON, but not a trace that gradwire wrote");
    else if (integer_in(about, "format") > GW_TRACE_FORMAT)
        gw_fail(scope, GW_ERR_INVALID,
                "it is from gradwire %.20s, whose format is later than this "
                "one's (" GW_VERSION ")",
                text_in(about, "gradwire"));
    else if (self->first_bad_event)
        gw_fail(scope, GW_ERR_INVALID, "it is damaged, in event %zu", self->first_bad_event);
    add_tracks(scope, self->timeline, json_object_get(about, "nodes"));
    self->timeline->began_at =
        (integer_in(about, "began_at_ms") & ((INT64_C(1) << 43) - 1)) * GW_MILLISECOND;
    json_decref(rest);
}

gw_timeline *gw_chrome_read(gw_scope *scope, const char *uri)
{
    reader self = {.timeline = gw_timeline_create(scope)};
    if (!(self.queue = gw_scope_allocate(scope, QUEUED_EVENTS, sizeof(queued_event))))
        return NULL;
    gw_source_read(scope, uri, (gw_sink){.write = take_bytes, .state = &self});
    take_queue(scope, &self);
    conclude(scope, &self);
    for (size_t i = 0; i < QUEUED_EVENTS; i++)
        forget(&self.queue[i].read);
    GW_CLEAR(self.rest);
    GW_CLEAR(self.event);
    gw_timeline_resolve(scope, self.timeline);
    return gw_ok(scope) ? self.timeline : NULL;
}

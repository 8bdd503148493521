#include "io/trace/journal.h"

#include "base/text.h"
#include "io/gzip.h"
#include "io/trace/chrome.h"
#include "io/trace/clocks.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "gradwire spans 1"
enum { MOST_BATCH_BYTES = 64 << 20 };
_Static_assert(sizeof(gw_span) == 80 && sizeof(gw_journal_entry) == 136, "these are stored");

typedef struct heading {
    char magic[sizeof MAGIC - 1];
    int64_t wall_clock;
    gw_time clock;
} heading;

struct gw_journal {
    gw_object object;
    const char *file;
    const char *path;  /* NULL if FILE is no place to keep it beside, and it has no name */
    gw_output *output; /* then this is open from the start */
    pthread_mutex_t lock;
    FILE *stream;
    int64_t spans, feeds;
    int failure; /* the errno of the first write that failed */
};

static void destroy(void *self)
{
    gw_journal *journal = self;
    if (journal->stream)
        fclose(journal->stream);
}

static const char *path_beside(gw_scope *scope, const char *file)
{
    struct stat about;
    bool is_special = strstr(file, "://") || strcmp(file, "-") == 0 ||
                      (stat(file, &about) == 0 && !S_ISREG(about.st_mode));
    return is_special ? NULL : gw_scope_print(scope, "%s.journal", file);
}

/* Whoever writes a journal holds its lock. */
static FILE *take_journal(gw_scope *scope, const char *path)
{
    int file = gw_ok(scope) ? open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666) : -1;
    if (file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        gw_fail(scope, GW_ERR_EXISTS, "another trace is being written there");
    FILE *stream = file >= 0 && gw_ok(scope) && ftruncate(file, 0) == 0 ? fdopen(file, "r+") : NULL;
    if (!stream)
        gw_fail(scope, GW_ERR_IO, "%s", strerror(errno));
    if (!stream && file >= 0)
        close(file);
    return stream;
}

static void append(gw_journal *journal, const void *bytes, size_t length)
{
    if (length && !journal->failure && fwrite(bytes, 1, length, journal->stream) != length)
        journal->failure = errno ? errno : EIO;
}

gw_journal *gw_journal_open(gw_scope *scope, const char *file)
{
    gw_journal *journal = gw_scope_create(scope, sizeof *journal, destroy);
    if (!journal)
        return NULL;
    journal->file = gw_scope_print(scope, "%s", file);
    if ((journal->path = path_beside(scope, file)))
        journal->stream = take_journal(scope, journal->path);
    else if ((journal->output = gw_output_by_name(scope, file)) && !(journal->stream = tmpfile()))
        gw_fail(scope, GW_ERR_IO, "no temporary file can be made: %s", strerror(errno));
    gw_error_locate(&scope->error, "cannot write the trace to %s", file);
    if (!gw_ok(scope))
        return NULL;
    setvbuf(journal->stream, NULL, _IONBF, 0);
    append(journal, &(heading){MAGIC, gw_wall_clock(), gw_now()}, sizeof(heading));
    return journal;
}

bool gw_journal_add(gw_journal *journal, gw_journal_entry entry, const void *spans,
                    const char *text)
{
    pthread_mutex_lock(&journal->lock);
    int64_t sent = entry.span_count;
    entry.span_count = 0;
    for (int64_t i = 0; i < sent; i++) {
        bool is_feed = ((const gw_span *)spans)[i].kind == GW_SPAN_FEED;
        bool fits = journal->spans < GW_MOST_TRACE_SPANS && journal->feeds < GW_MOST_TRACE_FEEDS;
        entry.span_count += fits;
        entry.dropped += !fits && !is_feed;
        *(is_feed ? &journal->feeds : &journal->spans) += fits;
    }
    entry.text_size = entry.span_count ? entry.text_size : 0;
    if (journal->stream) {
        append(journal, &entry, sizeof entry);
        append(journal, spans, (size_t)entry.span_count * sizeof(gw_span));
        append(journal, text, (size_t)entry.text_size);
    }
    bool has_room = journal->stream && !journal->failure && entry.span_count == sent;
    pthread_mutex_unlock(&journal->lock);
    return has_room;
}

static bool is_within(int64_t number, int64_t low, int64_t high)
{
    return number >= low && number <= high;
}

static bool is_sound(const gw_journal_entry *entry)
{
    const gw_time far = GW_LATEST_TRACE_TIME;
    return is_within(entry->node, 1, UINT32_MAX) &&
           is_within(entry->dropped, 0, INT64_C(1) << 32) &&
           is_within(entry->span_count, 0, MOST_BATCH_BYTES / sizeof(gw_span)) &&
           is_within(entry->text_size, 0, MOST_BATCH_BYTES) && is_within(entry->clock.at, 0, far) &&
           is_within(entry->clock.least, -far, far) && is_within(entry->clock.most, -far, far);
}

static void add_batch(gw_scope *scope, gw_timeline *timeline, const gw_journal_entry *entry,
                      gw_span_batch *batch)
{
    int64_t dropped = entry->dropped;
    char *text = batch->text.items;
    text[entry->text_size] = '\0';
    for (int64_t i = 0; i < entry->span_count && gw_ok(scope); i++) {
        gw_span span = batch->spans.items[i];
        bool has_text = span.name <= entry->text_size && span.details <= entry->text_size;
        span.node = (uint32_t)entry->node;
        span.name = has_text ? gw_timeline_intern(scope, timeline, text + span.name) : 0;
        span.details = has_text ? gw_timeline_intern(scope, timeline, text + span.details) : 0;
        if (span.kind == GW_SPAN_FEED)
            gw_timeline_add_feed(scope, timeline, span.cause, span.origin);
        else
            dropped += !has_text || !gw_timeline_add(scope, timeline, &span);
    }
    gw_track *track = gw_timeline_track(scope, timeline, (uint32_t)entry->node);
    if (!track)
        return;
    memcpy(track->name, entry->name, GW_MAX_NODE_NAME);
    track->position = entry->position;
    track->dropped = gw_earlier(track->dropped + dropped, INT64_C(1) << 44);
    track->is_complete |= entry->is_last != 0;
    if (entry->clock.at && !GW_PUSH(track->samples, entry->clock))
        gw_scope_no_memory(scope);
}

static bool read_all(FILE *from, void *bytes, size_t length)
{
    return fread(bytes, 1, length, from) == length;
}

gw_timeline *gw_journal_read(gw_scope *scope, FILE *from)
{
    long size = fseek(from, 0, SEEK_END) == 0 ? ftell(from) : LONG_MAX;
    rewind(from);
    heading head = {0};
    if (!read_all(from, &head, sizeof head) || memcmp(head.magic, MAGIC, sizeof head.magic) != 0 ||
        !is_within(head.clock, 0, GW_LATEST_TRACE_TIME) || head.wall_clock < 0)
        gw_fail(scope, GW_ERR_INVALID, "it is not the journal of a trace that this gradwire reads");
    gw_timeline *timeline = gw_timeline_create(scope);
    gw_span_batch batch = {0};
    for (gw_journal_entry entry; gw_ok(scope) && read_all(from, &entry, sizeof entry);) {
        size_t count = (size_t)entry.span_count;
        if (!is_sound(&entry))
            gw_fail(scope, GW_ERR_INVALID, "it is damaged near byte %ld", ftell(from));
        else if ((long)(count * sizeof(gw_span)) + entry.text_size > size - ftell(from))
            break;
        else if (!GW_RESERVE(batch.spans, count + 1) ||
                 !GW_RESERVE(batch.text, (size_t)entry.text_size + 1))
            gw_scope_no_memory(scope);
        else if (read_all(from, batch.spans.items, count * sizeof(gw_span)) &&
                 read_all(from, batch.text.items, (size_t)entry.text_size))
            add_batch(scope, timeline, &entry, &batch);
    }
    gw_span_batch_clear(&batch);
    if (ferror(from))
        gw_fail(scope, GW_ERR_IO, "%s", strerror(errno));
    if (timeline)
        timeline->began_at = head.wall_clock;
    gw_timeline_resolve(scope, timeline);
    gw_timeline_align(scope, timeline, head.clock);
    return gw_ok(scope) ? timeline : NULL;
}

static void write_out(gw_scope *scope, const gw_timeline *timeline, gw_output *output,
                      const char *journal)
{
    gw_chrome_write(scope, timeline, output);
    gw_output_finish(scope, output);
    if (gw_ok(scope) && journal)
        unlink(journal);
}

void gw_journal_finish(gw_scope *scope, gw_journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    FILE *stream = journal->stream;
    journal->stream = NULL;
    pthread_mutex_unlock(&journal->lock);
    const gw_timeline *timeline = gw_journal_read(scope, stream);
    write_out(scope, timeline,
              journal->output ? journal->output : gw_output_by_name(scope, journal->file),
              journal->path);
    fclose(stream);
    if (journal->failure)
        scope->error.status = GW_OK; /* what followed from it is not the cause */
    if (journal->failure)
        gw_fail(scope, GW_ERR_IO, "%s", strerror(journal->failure));
    gw_error_locate(&scope->error, "cannot write the trace to %s", journal->file);
}

gw_timeline *gw_trace_load(gw_scope *scope, const char *file, gw_trace_state *state)
{
    const char *path = path_beside(scope, file);
    FILE *stream = path && gw_ok(scope) ? fopen(path, "re") : NULL;
    *state = GW_TRACE_FINISHED;
    if (!stream) {
        gw_timeline *timeline = gw_chrome_read(scope, file);
        gw_error_locate(&scope->error, "%s", file);
        return timeline;
    }
    bool is_held = flock(fileno(stream), LOCK_EX | LOCK_NB) != 0;
    *state = is_held ? GW_TRACE_UNDER_WAY : GW_TRACE_RECOVERED;
    gw_timeline *timeline = gw_journal_read(scope, stream);
    gw_error_locate(&scope->error, "%s", path);
    if (timeline && !is_held) {
        write_out(scope, timeline, gw_output_by_name(scope, file), path);
        gw_error_locate(&scope->error, "cannot finish %s from its journal", file);
    }
    fclose(stream);
    return gw_ok(scope) ? timeline : NULL;
}

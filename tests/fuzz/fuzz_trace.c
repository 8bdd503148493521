/* Both forms of a trace. Whatever is read must also be explained, and read back once it is written.
 */
#include "cli/trace/summary.h"
#include "io/storage/storage.h"
#include "io/trace/chrome.h"
#include "io/trace/journal.h"
#include "tests/fuzz/files.h"

#include <sys/mman.h>
#include <unistd.h>

static gw_timeline *read_chrome(gw_scope *scope, const char *bytes, size_t length)
{
    int file = memfd_create("trace", MFD_CLOEXEC);
    require(file >= 0 && write(file, bytes, length) == (ssize_t)length);
    gw_timeline *timeline = gw_chrome_read(scope, gw_scope_print(scope, "/proc/self/fd/%d", file));
    close(file);
    return timeline;
}

static gw_timeline *read_journal(gw_scope *scope, const char *bytes, size_t length)
{
    FILE *stream = fmemopen((void *)bytes, length, "r");
    require(stream);
    gw_timeline *timeline = gw_journal_read(scope, stream);
    fclose(stream);
    return timeline;
}

static gw_gathered *written(gw_scope *scope, const gw_timeline *timeline)
{
    gw_gathered *file = gw_gathered_create(scope, SIZE_MAX);
    gw_chrome_write(scope, timeline, &(gw_output){.sink = gw_gathering_sink(file)});
    return file;
}

bool feed(const char *bytes, size_t length)
{
    gw_scope scope = {0};
    const gw_timeline *timeline =
        (length && *bytes == 'g' ? read_journal : read_chrome)(&scope, bytes, length);
    if (timeline) {
        const gw_gathered *file = written(&scope, timeline);
        const gw_timeline *again = read_chrome(&scope, file->bytes.items, file->bytes.count);
        require(again && again->spans.count == timeline->spans.count);
        gw_trace_summary(&scope, gw_steps_find(&scope, timeline));
    }
    return conclude(&scope);
}

void make_seeds(seed_sink *add_seed)
{
    const gw_span caller[] = {{100, 900, .id = 1, .amount = 1, .name = 1, .kind = GW_SPAN_STEP},
                              {110, 120, .id = 2, .peer = 2, .name = 3, .kind = GW_SPAN_CALL},
                              {130, 800, 790, .id = 3, .cause = 6, .origin = 2, .peer = 2,
                               .name = 3, .kind = GW_SPAN_WAIT}};
    const gw_span callee[] = {
        {5200, 5600, 5150, .id = 4, .cause = 2, .origin = 2, .peer = 1, .name = 3,
         .kind = GW_SPAN_SERVE},
        {5300, 5400, .id = 5, .origin = 4, .name = 1, .details = 3, .kind = GW_SPAN_BACKWARD},
        {5400, 5400, .cause = 5, .origin = 3, .kind = GW_SPAN_FEED},
        {5600, 5610, 5600, .id = 6, .cause = 4, .origin = 2, .peer = 1, .kind = GW_SPAN_REPLY}};
    const char text[] = "\0a\0b";
    gw_scope scope = {0};
    gw_journal *journal = gw_journal_open(&scope, "seed");
    require(journal);
    gw_journal_add(journal,
                   (gw_journal_entry){1, 0, 0, 1, GW_COUNT_OF(caller), sizeof text, .name = "x"},
                   caller, text);
    gw_journal_add(
        journal,
        (gw_journal_entry){2, 1, 3, 0, GW_COUNT_OF(callee), sizeof text, {6000, -5100, -4900}, "y"},
        callee, text);
    gw_gathered *file = gw_storage_read_if_there(&scope, "seed.journal", SIZE_MAX);
    require(file && unlink("seed.journal") == 0);
    memset(file->bytes.items + 16, 0, 16); /* its clocks */
    add_seed(file->bytes.items, file->bytes.count);
    file = written(&scope, read_journal(&scope, file->bytes.items, file->bytes.count));
    add_seed(file->bytes.items, file->bytes.count);
    require(conclude(&scope));
}

/* A trace that is still being taken. Batches of spans are appended to FILE.journal as they come,
 * which costs the job next to nothing and outlasts a crash, and become FILE at the end. */
#pragma once

#include "io/trace/timeline.h"

#include <stdio.h>

/* A batch's heading. Its spans and their text follow. */
typedef struct gw_journal_entry {
    int64_t node, position, dropped, is_last, span_count, text_size;
    gw_clock_sample clock; /* none if `at` is 0 */
    char name[GW_MAX_NODE_NAME + 1];
} gw_journal_entry;

typedef struct gw_journal gw_journal;

/* The scope owns it. Errors here name the file. */
gw_journal *gw_journal_open(gw_scope *scope, const char *file);

/* Returns whether there is room for more. A failure shows at the end. Thread-safe, also against the
 * next function, after which it does nothing. */
bool gw_journal_add(gw_journal *journal, gw_journal_entry entry, const void *spans,
                    const char *text);

/* Writes FILE, and removes the journal if that worked. */
void gw_journal_finish(gw_scope *scope, gw_journal *journal);

/* Resolved and aligned. A last batch that is cut short is left out. */
gw_timeline *gw_journal_read(gw_scope *scope, FILE *from);

typedef enum gw_trace_state {
    GW_TRACE_FINISHED,
    GW_TRACE_UNDER_WAY,
    GW_TRACE_RECOVERED /* its collector had died, so it has been finished now */
} gw_trace_state;

/* FILE, or its journal if it has one. */
gw_timeline *gw_trace_load(gw_scope *scope, const char *file, gw_trace_state *state);

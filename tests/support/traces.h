/* Traces and reports as another program would read them. What these give lasts until the test's
 * process ends. */
#pragma once

#include "tests/support/check.h"
#include "tests/support/shell.h"

#include <jansson.h>

json_t *load_json(const char *path);
/* What the command prints, which must exit with 0. */
json_t *json_from(const char *format, ...) GW_PRINTF(1, 2);

/* By a path such as "typical.causes.0.node", which must be there. */
json_t *json_at(const json_t *json, const char *path);
const char *text_at(const json_t *json, const char *path);
double number_at(const json_t *json, const char *path);
/* The item of an array that has that text under that key, or NULL. */
json_t *item_with(const json_t *array, const char *key, const char *text);

/* The events of that category and name on that node, but for arrows and ends. NULL matches any. */
json_t *events_in(const json_t *trace, const char *node, const char *category, const char *name);
/* There must be exactly one. */
json_t *event_in(const json_t *trace, const char *node, const char *category, const char *name);
json_t *span_with_id(const json_t *trace, double id);
double end_of(const json_t *event);

/* Slices nest, and every arrow goes forward from one slice to another. Returns how many there are.
 */
size_t check_drawable(const json_t *trace);

typedef struct planting {
    const char *where; /* as for planted.c, or "link" */
    const char *node, *cause, *name;
    bool straggles;
} planting;

extern const planting plantings[7];

/* Runs the job, and checks what the report blames. With `skewed`, that node's clock is 5 s ahead.
 */
void check_planting(const planting *planted, int64_t delay_ms, int steps, const char *skewed);
/* Whether a process can be given a clock of its own here. */
bool can_skew_clocks(void);

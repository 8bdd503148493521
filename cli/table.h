/* Output for people: tables whose columns line up, and sizes and times in handy units. Users' text
 * is made printable, so it cannot break a line or move the cursor. */
#pragma once

#include "base/value.h"

/* Start it with a scope and `alignment`, which has an 'l' or an 'r' for each column. */
typedef struct gw_text_table {
    gw_scope *scope;
    const char *alignment;
    gw_row cells;
} gw_text_table;

/* Takes a text for each column. */
#define GW_TABLE_ROW(table, ...) gw_text_table_add(table, (const char *[]){__VA_ARGS__})
void gw_text_table_add(gw_text_table *table, const char *const *cells);

/* Each line starts with the indent. */
void gw_text_table_print(gw_text_table *table, const char *indent);

/* The scope owns what these give, which is "" if it has failed. */
const char *gw_printable(gw_scope *scope, const char *text);
const char *gw_show_milliseconds(gw_scope *scope, double milliseconds);
const char *gw_show_bytes(gw_scope *scope, double bytes);
/* With commas, and with a decimal if it is small and not whole. */
const char *gw_show_count(gw_scope *scope, double count);

/* Of a map's values. The text is printable. */
const char *gw_text_in(gw_scope *scope, const gw_value *map, const char *key);
double gw_number_in(gw_scope *scope, const gw_value *map, const char *key);

#include "cli/table.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>

enum { MOST_COLUMNS = 16 };

const char *gw_printable(gw_scope *scope, const char *text)
{
    char *copy = (char *)gw_scope_print(scope, "%s", text);
    if (*copy)
        gw_text_make_printable(copy);
    return copy;
}

void gw_text_table_add(gw_text_table *table, const char *const *cells)
{
    gw_scope *scope = table->cells.scope = table->scope;
    for (size_t i = 0; table->alignment[i]; i++)
        gw_row_add(&table->cells, gw_string(scope, gw_printable(scope, cells[i])));
}

static int characters_in(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += (*text & 0xC0) != 0x80;
    return count;
}

void gw_text_table_print(gw_text_table *table, const char *indent)
{
    gw_scope *scope = table->scope;
    gw_args cells = gw_row_args(&table->cells);
    size_t columns = strnlen(table->alignment, MOST_COLUMNS);
    int widths[MOST_COLUMNS] = {0};
    for (size_t i = 0; columns && i < cells.count; i++) {
        int width = characters_in(gw_string_arg(scope, cells, i));
        widths[i % columns] = width > widths[i % columns] ? width : widths[i % columns];
    }
    int owed = 0; /* blanks, which are left out at the end of a line */
    for (size_t i = 0; columns && i < cells.count && gw_ok(scope); i++) {
        const char *text = gw_string_arg(scope, cells, i);
        size_t column = i % columns;
        int gap = widths[column] - characters_in(text);
        bool is_right = table->alignment[column] == 'r';
        owed = (column ? owed + 2 : 0) + (is_right ? gap : 0);
        printf("%s%*s%s%s", column ? "" : indent, *text ? owed : 0, "", text,
               column == columns - 1 ? "\n" : "");
        owed = (*text ? 0 : owed) + (is_right ? 0 : gap);
    }
}

static const char *in_three_digits(gw_scope *scope, double number, const char *unit)
{
    double size = fabs(number);
    return gw_scope_print(scope, "%.*f %s", size < 9.995 ? 2 : size < 99.95, number, unit);
}

const char *gw_show_milliseconds(gw_scope *scope, double milliseconds)
{
    double size = fabs(milliseconds);
    if (size < 0.9995)
        return gw_scope_print(scope, "%.*f µs", size > 0 && size < 0.00995, milliseconds * 1000);
    return size < 999.5 ? in_three_digits(scope, milliseconds, "ms")
                        : in_three_digits(scope, milliseconds / 1000, "s");
}

const char *gw_show_bytes(gw_scope *scope, double bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    if (bytes < 1000)
        return gw_scope_print(scope, "%.0f B", bytes);
    size_t unit = 0;
    while ((bytes /= 1024) >= 1000 && unit < GW_COUNT_OF(units) - 1)
        unit++;
    return in_three_digits(scope, bytes, units[unit]);
}

const char *gw_show_count(gw_scope *scope, double count)
{
    if (count < 999.5 || count > 1e18)
        return gw_scope_print(scope, "%.*f", count < 10 && count != floor(count), count);
    count = round(count);
    return gw_scope_print(scope, "%s,%03.0f", gw_show_count(scope, floor(count / 1000)),
                          fmod(count, 1000));
}

const char *gw_text_in(gw_scope *scope, const gw_value *map, const char *key)
{
    return gw_printable(scope, gw_as_string(scope, gw_get(scope, map, key)));
}

double gw_number_in(gw_scope *scope, const gw_value *map, const char *key)
{
    return gw_as_float(scope, gw_get(scope, map, key));
}

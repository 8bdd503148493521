#include "cli/progress.h"

#include <stdio.h>
#include <unistd.h>

enum { WIDTH = 40, PERIOD_MS = 100 };

#define ERASE_LINE "\r\033[K"

void gw_bar_draw(const char *stage, int64_t done, int64_t total, void *data)
{
    gw_bar *bar = data;
    if (gw_now() < bar->next_drawing || !isatty(STDERR_FILENO))
        return;
    bar->next_drawing = gw_deadline_after(PERIOD_MS);
    bar->is_drawn = true;
    if (total < done || !total) {
        fprintf(stderr, ERASE_LINE "%-9s%.1f MiB", stage, (double)done / 0x1p20);
        return;
    }
    double share = (double)done / (double)total;
    char cells[WIDTH + 1] = "";
    for (int i = 0; i < WIDTH; i++)
        cells[i] = i < share * WIDTH ? '#' : ' ';
    fprintf(stderr, ERASE_LINE "%-9s[%s] %3.0f%%", stage, cells, 100 * share);
}

void gw_bar_erase(gw_bar *bar)
{
    if (bar->is_drawn)
        fputs(ERASE_LINE, stderr);
    bar->is_drawn = false;
}

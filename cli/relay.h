/* Passes one of a child's output streams on, a whole line at a time, behind a prefix. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Where the lines of many relays go. */
typedef struct gw_console {
    int interruption; /* readable when the launcher has been told to stop */
    bool is_hurried;  /* from then on, output that nobody reads is dropped */
    bool is_broken;   /* a write failed */
} gw_console;

typedef struct gw_relay {
    int from; /* -1 once it has ended */
    int to;
    size_t prefix_length, length;
    char line[16 << 10]; /* starts with the prefix; longer lines are broken */
} gw_relay;

/* Returns the descriptor for the child to write to, which the caller closes, or -1. */
int gw_relay_open(gw_relay *relay, int to, const char *prefix);

/* Passes on what has come, without waiting for more. */
void gw_relay_pump(gw_relay *relay, gw_console *console);
void gw_relay_close(gw_relay *relay, gw_console *console);

/* A command's options as a table, which gives both the parser and the help. */
#pragma once

#include <gradwire/common.h>

/* Exactly one of `text`, `number` and `is_set` says where the option goes. */
typedef struct gw_flag {
    const char *name;        /* NULL ends the table */
    const char *placeholder; /* for the value, in the help */
    const char *help;
    const char **text;
    int64_t *number; /* holds the default, or less than `low` for none */
    int64_t low, high;
    bool *is_set;
} gw_flag;

#define GW_ENCRYPT_FLAG(place)                                                                     \
    {                                                                                              \
        "encrypt", NULL, "encrypt with CURVE, as all of a job's nodes must if one does",           \
            .is_set = (place)                                                                      \
    }

#define GW_DEVICE_FLAG(place)                                                                      \
    {                                                                                              \
        "device", "DEVICE", "cpu, cuda:N, or cuda for a GPU of each process's own",                \
            .text = (place)                                                                        \
    }

/* Puts it in the environment, for this process and those that it starts. NULL does nothing. If
 * it is no device's name, it prints that and exits. */
void gw_choose_device(const char *command, const char *device);

typedef struct gw_usage {
    const char *synopsis; /* what follows the command's name */
    const char *summary;
    bool stops_at_first_word; /* as it must when the words are another program's */
    const gw_flag *flags;
} gw_usage;

/* Moves the words that are not options to the end, and returns the index of the first. A negative
 * number is such a word. For --help or a mistake it prints that and exits. */
int gw_parse_flags(int argc, char **argv, const gw_usage *usage);

/* Prints the mistake and how to get help, and exits. */
_Noreturn void gw_misuse(const char *command, const char *format, ...) GW_PRINTF(2, 3);

/* One line on standard error: of a failure, and of anything else. */
void gw_complain(const char *format, ...) GW_PRINTF(1, 2);
void gw_remark(const char *format, ...) GW_PRINTF(1, 2);

/* Ends a command's scope, complains of its failure or of lost output, and gives the exit status. */
int gw_conclude(gw_scope *scope);

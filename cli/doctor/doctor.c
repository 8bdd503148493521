#include "cli/doctor/doctor.h"

#include "cli/commands.h"
#include "cli/flags.h"

#include <stdio.h>
#include <stdlib.h>

static void print_line(const char *verdict, const char *subject, const char *format,
                       va_list arguments) GW_PRINTF(3, 0);
static void print_line(const char *verdict, const char *subject, const char *format,
                       va_list arguments)
{
    gw_error line = {0};
    gw_error_setv(&line, GW_ERR_FAILED, format, arguments);
    printf("%-8s %-12s %s\n", verdict, subject, line.text);
    fflush(stdout);
}

void gw_find(gw_checkup *checkup, gw_verdict verdict, const char *subject, const char *format, ...)
{
    static const char *const words[GW_VERDICT_COUNT] = {"ok", "WARNING", "PROBLEM"};
    va_list arguments;
    va_start(arguments, format);
    print_line(words[verdict], subject, format, arguments);
    va_end(arguments);
    checkup->counts[verdict]++;
}

void gw_advise(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line("", "  to fix:", format, arguments);
    va_end(arguments);
}

int gw_command_doctor(int argc, char **argv)
{
    bool encrypt = false;
    const gw_flag flags[] = {GW_ENCRYPT_FLAG(&encrypt), {0}};
    const gw_usage usage = {
        .synopsis = "[HOST:PORT] [OPTION...]",
        .summary =
            "Checks this host's build, limits, settings, key and GPU, and says how to fix what it\n"
            "finds. Given a job, or with GRADWIRE_JOIN, it also checks the way to each member.",
        .flags = flags,
    };
    int first = gw_parse_flags(argc, argv, &usage);
    if (argc - first > 1)
        gw_misuse(argv[0], "it takes one HOST:PORT, and finds the other members from there");
    const char *address = first < argc ? argv[first] : getenv("GRADWIRE_JOIN");
    gw_checkup checkup = {{0}};
    gw_check_host(&checkup);
    if (address && *address)
        gw_check_job(&checkup, address, encrypt);
    size_t problems = checkup.counts[GW_BROKEN];
    size_t warnings = checkup.counts[GW_WORRYING];
    printf("\n%zu problem%s and %zu warning%s.%s\n", problems, problems == 1 ? "" : "s", warnings,
           warnings == 1 ? "" : "s",
           address && *address ? "" : " Give HOST:PORT to check a job too.");
    return problems ? EXIT_FAILURE : EXIT_SUCCESS;
}

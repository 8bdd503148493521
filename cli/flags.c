#include "cli/flags.h"

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "kernels/device.h"

#include <errno.h>
#include <getopt.h>
#include <gradwire/scope.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_FLAGS = 32, FIRST_FLAG_CODE = 256 };

static void say(gw_log_level level, const char *format, va_list arguments) GW_PRINTF(2, 0);
static void say(gw_log_level level, const char *format, va_list arguments)
{
    gw_error line = {0};
    gw_error_setv(&line, GW_ERR_FAILED, format, arguments);
    if (gw_log_is_json())
        gw_log_write(&(gw_logger){.is_json = true}, level, line.text);
    else
        fprintf(stderr, "gradwire: %s\n", line.text);
}

void gw_complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(GW_LOG_ERROR, format, arguments);
    va_end(arguments);
}

void gw_remark(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(GW_LOG_INFO, format, arguments);
    va_end(arguments);
}

int gw_conclude(gw_scope *scope)
{
    if (fflush(stdout) == EOF || ferror(stdout))
        gw_fail(scope, GW_ERR_IO, "cannot write the result: %s", strerror(errno));
    if (gw_scope_end(scope) == GW_OK)
        return EXIT_SUCCESS;
    gw_complain("%s", gw_last_error());
    return EXIT_FAILURE;
}

void gw_misuse(const char *command, const char *format, ...)
{
    gw_error mistake = {0};
    va_list arguments;
    va_start(arguments, format);
    gw_error_setv(&mistake, GW_ERR_INVALID, format, arguments);
    va_end(arguments);
    gw_complain("%s; see `gradwire %s --help`", mistake.text, command);
    exit(GW_EXIT_USAGE);
}

static _Noreturn void print_help(const char *command, const gw_usage *usage)
{
    printf("usage: gradwire %s %s\n\n%s\n%s", command, usage->synopsis, usage->summary,
           usage->flags->name ? "\n" : "");
    for (const gw_flag *flag = usage->flags; flag->name; flag++) {
        int width = printf("  --%s %s", flag->name, flag->placeholder ? flag->placeholder : "");
        printf("%*s%s", width < 24 ? 24 - width : 1, "", flag->help);
        if (flag->number && *flag->number >= flag->low)
            printf(" (default %" PRId64 ")", *flag->number);
        putchar('\n');
    }
    exit(EXIT_SUCCESS);
}

static void take(const char *command, const gw_flag *flag, const char *value)
{
    if (flag->is_set)
        *flag->is_set = true;
    else if (!*value)
        gw_misuse(command, "--%s needs a value", flag->name);
    else if (flag->text)
        *flag->text = value;
    else if (!gw_text_to_int(value, flag->low, flag->high, flag->number))
        gw_misuse(command, "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                  flag->name, flag->low, flag->high, value);
}

int gw_parse_flags(int argc, char **argv, const gw_usage *usage)
{
    struct option options[MOST_FLAGS + 2] = {{"help", no_argument, NULL, 'h'}};
    for (int i = 0; i < MOST_FLAGS && usage->flags[i].name; i++)
        options[i + 1] = (struct option){usage->flags[i].name,
                                         usage->flags[i].is_set ? no_argument : required_argument,
                                         NULL, FIRST_FLAG_CODE + i};
    /* Words come back in their order, and a digit after a dash takes the rest as its argument. */
    const char *mode = "-:h0::1::2::3::4::5::6::7::8::9::";
    size_t words = 0;
    for (int code; (code = getopt_long(argc, argv, mode, options, NULL)) != -1;) {
        if (code == 'h')
            print_help(argv[0], usage);
        else if (code == ':')
            gw_misuse(argv[0], "%s needs a value", argv[optind - 1]);
        else if (code == '?' && optopt && optopt < FIRST_FLAG_CODE)
            gw_misuse(argv[0], "-%c is not an option here", optopt);
        else if (code == '?')
            gw_misuse(argv[0], "%s is not an option here", argv[optind - 1]);
        else if (code >= FIRST_FLAG_CODE)
            take(argv[0], &usage->flags[code - FIRST_FLAG_CODE], optarg);
        else if (usage->stops_at_first_word)
            return optind - 1;
        else
            argv[++words] = argv[optind - 1];
    }
    memmove(argv + optind - words, argv + 1, words * sizeof *argv);
    return optind - (int)words;
}

void gw_choose_device(const char *command, const char *device)
{
    gw_error error = {0};
    if (device && !gw_device_check_name(device, &error))
        gw_misuse(command, "%s", error.text);
    if (device)
        setenv("GRADWIRE_DEVICE", device, true);
}

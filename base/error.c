#include "base/error.h"

#include "base/text.h"

#include <stdio.h>

static _Thread_local gw_error last_error;

const char *gw_version(void)
{
    return GW_VERSION;
}

const char *gw_last_error(void)
{
    return last_error.text;
}

gw_outcome gw_last_outcome(void)
{
    return last_error.outcome;
}

bool gw_error_setv(gw_error *error, gw_status status, const char *format, va_list arguments)
{
    if (error->status == GW_OK) {
        error->status = status == GW_OK ? GW_ERR_FAILED : status;
        error->outcome = GW_DID_NOT_RUN;
        vsnprintf(error->text, sizeof error->text, format, arguments);
        gw_text_make_printable(error->text);
    }
    return false;
}

bool gw_error_set(gw_error *error, gw_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    gw_error_setv(error, status, format, arguments);
    va_end(arguments);
    return false;
}

bool gw_error_no_memory(gw_error *error)
{
    return gw_error_set(error, GW_ERR_NO_MEMORY, "out of memory");
}

bool gw_error_copy(gw_error *error, const gw_error *cause)
{
    if (error->status == GW_OK && cause->status != GW_OK)
        *error = *cause;
    return false;
}

void gw_error_locate(gw_error *error, const char *format, ...)
{
    if (error->status == GW_OK)
        return;
    char where[sizeof error->text / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(where, sizeof where, format, arguments);
    va_end(arguments);

    /* The cause is at the end of a long chain of calls, so it is the middle that gives way. */
    size_t room = sizeof error->text - strlen(where) - sizeof ": ...";
    size_t length = strlen(error->text);
    size_t skipped = length > room ? length - room : 0;
    gw_error located = {0};
    gw_error_set(&located, error->status, "%s: %s%s", where, skipped ? "..." : "",
                 error->text + skipped);
    located.outcome = error->outcome;
    *error = located;
}

gw_status gw_error_report(const gw_error *error)
{
    if (error->status != GW_OK)
        last_error = *error;
    return error->status;
}

gw_status gw_error_repeat_last(void)
{
    gw_error_set(&last_error, GW_ERR_INVALID, "the node is NULL");
    return last_error.status;
}

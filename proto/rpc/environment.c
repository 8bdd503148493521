#include "proto/rpc/environment.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

const char *gw_variable(const char *name)
{
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

void gw_read_number(const char *name, int64_t least, int64_t most, int64_t *number, gw_error *error)
{
    const char *text = gw_variable(name);
    if (text && !gw_text_to_int(text, least, most, number))
        gw_error_set(error, GW_ERR_INVALID,
                     "%s must be a number from %" PRId64 " to %" PRId64 ", not '%s'", name, least,
                     most, text);
}

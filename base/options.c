#include "base/options.h"

#include <string.h>

bool gw_options_read(void *defaults, const void *given, const char *macro, gw_error *error)
{
    if (!given)
        return true;
    size_t known = *(const size_t *)defaults;
    size_t size = *(const size_t *)given;
    if (size < sizeof size)
        return gw_error_set(error, GW_ERR_INVALID, "the options have no size: make them with %s",
                            macro);
    if (size > known)
        return gw_error_set(error, GW_ERR_INVALID,
                            "the options were not made with %s, or are from a later gradwire than "
                            "this library (" GW_VERSION ")",
                            macro);
    memcpy((char *)defaults + sizeof size, (const char *)given + sizeof size, size - sizeof size);
    return true;
}

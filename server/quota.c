#include "server/quota.h"

bool gw_quota_take(gw_quota *quota, size_t bytes)
{
    size_t used = quota->used;
    while (used + bytes <= quota->limit) {
        if (atomic_compare_exchange_weak(&quota->used, &used, used + bytes))
            return true;
    }
    return !bytes;
}

bool gw_quota_refuse(gw_scope *scope, const gw_quota *quota, const char *what)
{
    return gw_fail(scope, GW_ERR_LIMIT,
                   "the server is full, with no room for %s: its parameters take %.1f of %.1f MiB; "
                   "see GRADWIRE_MEMORY_MIB",
                   what, (double)quota->used / 0x1p20, (double)quota->limit / 0x1p20);
}

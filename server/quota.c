#include "server/quota.h"

#define WHOLE(quota) ((quota)->whole ? (quota)->whole : (quota))

bool gw_quota_has_room(const gw_quota *quota, size_t bytes)
{
    return quota->is_lenient || WHOLE(quota)->used + bytes <= WHOLE(quota)->limit;
}

void gw_quota_take_anyway(gw_quota *quota, size_t bytes)
{
    WHOLE(quota)->used += bytes;
}

void gw_quota_refund(gw_quota *quota, size_t bytes)
{
    WHOLE(quota)->used -= bytes;
}

bool gw_quota_take(gw_quota *quota, size_t bytes)
{
    if (quota->is_lenient) {
        gw_quota_take_anyway(quota, bytes);
        return true;
    }
    quota = WHOLE(quota);
    size_t used = quota->used;
    while (used + bytes <= quota->limit) {
        if (atomic_compare_exchange_weak(&quota->used, &used, used + bytes))
            return true;
    }
    return !bytes;
}

bool gw_quota_refuse(gw_scope *scope, const gw_quota *quota, const char *what)
{
    quota = WHOLE(quota);
    return gw_fail(scope, GW_ERR_LIMIT,
                   "the server is full, with no room for %s: its parameters take %.1f of %.1f MiB; "
                   "see GRADWIRE_MEMORY_MIB",
                   what, (double)quota->used / 0x1p20, (double)quota->limit / 0x1p20);
}

#include "autograd/anomaly.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>

bool gw_has_nan(gw_scope *scope, gw_value *value)
{
    if (gw_kind_of(value) == GW_LIST || gw_kind_of(value) == GW_SPARSE) {
        const gw_sequence *parts = (const gw_sequence *)value;
        for (size_t i = 0; i < parts->count; i++) {
            if (gw_has_nan(scope, parts->items[i]))
                return true;
        }
    }
    const gw_tensor *tensor = gw_if_tensor(value);
    if (!tensor || !gw_has_elements(tensor) || gw_scope_device(scope) == GW_DEVICE_META)
        return false;
    gw_scope count;
    gw_scope_init_child(&count, scope);
    gw_value *differ = gw_op_run(&count, GW_OP_ne, GW_ARGS(value, value));
    bool is_found = gw_as_int(&count, gw_op_run(&count, GW_OP_sum, GW_ARGS(differ))) != 0;
    gw_scope_leave_child(&count, scope, NULL);
    return is_found;
}

void gw_check_for_nan(gw_scope *scope, gw_value *result, gw_args args)
{
    if (!gw_has_nan(scope, result))
        return;
    for (size_t i = 0; i < args.count; i++) {
        if (gw_has_nan(scope, args.items[i]))
            gw_fail(scope, GW_ERR_INVALID, "it was the first to be given a NaN, in argument %zu",
                    i);
    }
    gw_fail(scope, GW_ERR_INVALID, "it gave the first NaN");
}

/* As addr2line takes it: the file, and the address of the call within that. */
static void describe_caller(const void *caller, char *text, size_t size)
{
    Dl_info file;
    struct link_map *map;
    *text = '\0';
    if (caller && dladdr1(caller, &file, (void **)&map, RTLD_DL_LINKMAP))
        snprintf(text, size, ", called at %.200s+0x%" PRIxPTR, file.dli_fname,
                 (uintptr_t)caller - map->l_addr - 1);
}

static void locate(gw_error *error, const char *prefix, const char *name, gw_place place,
                   const char *label, const char *calls)
{
    if (error->status == GW_OK)
        return;
    char number[48] = "";
    char caller[256] = "";
    char details[sizeof error->text];
    if (place.number) {
        snprintf(number, sizeof number, ", op %" PRId64 " of the forward pass", place.number);
        describe_caller(place.caller, caller, sizeof caller);
    }
    snprintf(details, sizeof details, "%s%s%s%s%s%s", number, *label ? ", in " : "", label,
             *calls ? ", reached by " : "", calls, caller);
    if (*details)
        gw_error_locate(error, "%s%s (%s)", prefix, name, details + strlen(", "));
    else
        gw_error_locate(error, "%s%s", prefix, name);
}

void gw_locate_op(gw_error *error, const char *name, gw_place place, const gw_modes *modes)
{
    locate(error, "", name, place, modes ? modes->label : "", "");
}

void gw_locate_step_back(gw_error *error, const gw_entry *entry)
{
    const gw_modes *modes = entry->modes;
    locate(error, "backward through ", entry->name, entry->place, modes ? modes->label : "",
           modes ? modes->calls : "");
}

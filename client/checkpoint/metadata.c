#include "client/checkpoint/checkpoint.h"

#include "io/formats/json.h"

#define RECORD "metadata"

/* As JSON, which shows now and not in a later save if it cannot be stored. */
void gw_set_metadata(gw_scope *scope, gw_value *metadata)
{
    if (!gw_node_of(scope) || !gw_values_present(scope, GW_ARGS(metadata)))
        return;
    gw_scope setting;
    gw_scope_init_child(&setting, scope);
    gw_scope_make_plain(&setting);
    gw_list(&setting, GW_ARGS(metadata)); /* a manifest has it one deeper */
    gw_store_set(&setting, RECORD, gw_string(&setting, gw_json_write(&setting, metadata, false)));
    gw_error_locate(&setting.error, "the metadata");
    gw_scope_leave_child(&setting, scope, NULL);
}

gw_value *gw_metadata(gw_scope *scope)
{
    if (!gw_node_of(scope))
        return NULL;
    gw_scope getting;
    gw_scope_init_child(&getting, scope);
    gw_scope_make_plain(&getting);
    gw_directory_await_restore(&getting);
    gw_stored record = gw_store_get(&getting, RECORD);
    const char *text = record.revision ? gw_as_string(&getting, record.value) : "null";
    return gw_scope_leave_child(&getting, scope, gw_json_read(&getting, text, strlen(text)));
}

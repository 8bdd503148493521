#include "cli/watching.h"

#include "base/log.h"
#include "cli/flags.h"

#include <gradwire/monitor.h>
#include <stdlib.h>

void gw_watching_apply(const char *command, const gw_watching *watching)
{
    if (!watching->trace_file && (watching->trace_every || watching->trace_details))
        gw_misuse(command, "--trace-every and --trace-details go with --trace FILE");
    if (watching->tensorboard)
        setenv("GRADWIRE_TENSORBOARD", watching->tensorboard, true);
    if (watching->logs_json)
        setenv("GRADWIRE_LOG_FORMAT", "json", true);
    if (!watching->log_level)
        return;
    if (gw_log_level_named(watching->log_level) == GW_LOG_LEVEL_COUNT)
        gw_misuse(command, "--log takes error, warning, info or debug, not '%s'",
                  watching->log_level);
    setenv("GRADWIRE_LOG", watching->log_level, true);
}

void gw_watching_configure(const gw_watching *watching, gw_node_options *options)
{
    options->trace_file = watching->trace_file;
    options->trace_every = watching->trace_every;
    options->trace_details = watching->trace_details;
}

gw_scope *gw_watching_start(const gw_watching *watching, gw_node *node)
{
    gw_scope *scope = gw_scope_begin(node, NULL);
    const char *address = watching->metrics ? gw_serve_metrics(scope, watching->metrics) : "";
    if (gw_scope_status(scope) != GW_OK) {
        gw_complain("%s", gw_last_error());
        gw_scope_end(scope);
        return NULL;
    }
    if (*address)
        gw_remark("the job is at %s, and its metrics at http://%s/metrics", gw_node_address(node),
                  address);
    return scope;
}

#include "cli/doctor/doctor.h"

#include "cli/table.h"
#include "cli/visit.h"
#include "client/monitor/survey.h"
#include "proto/rpc/call.h"
#include "proto/trace/messages.h"

#include <math.h>

enum { PINGS = 5, PATIENCE_MS = 2000, TOLERATED_SKEW_MS = 1000 };

static const char *advice_on_joining(gw_status status, const char *why)
{
    if (strstr(why, "encrypt"))
        return "give --encrypt or GRADWIRE_ENCRYPT=1 to all of the job's nodes and tools, or to "
               "none";
    if (status == GW_ERR_DENIED)
        return "copy the job's key to this host, and set GRADWIRE_KEY_FILE or GRADWIRE_KEY";
    if (status == GW_ERR_PROTOCOL)
        return "see that the port is gradwire's, and that both hosts have the same version";
    if (status == GW_ERR_TIMEOUT || status == GW_ERR_PEER_LOST)
        return "see that the job is running, that it listens on an address other than loopback "
               "(--listen 0.0.0.0:PORT), and that no firewall blocks the port";
    return "give HOST:PORT as the job's own --listen has it, with a name that this host can "
           "resolve";
}

typedef struct distance {
    double round_trip_ms, skew_ms;
} distance;

static distance measure(gw_scope *scope, uint32_t peer)
{
    distance best = {INFINITY, 0};
    for (int i = 0; i < PINGS && gw_ok(scope); i++) {
        double before = (double)gw_wall_clock() / GW_MILLISECOND;
        gw_time began = gw_now();
        gw_value *clocks = gw_call_and_wait(scope, peer, GW_CLOCK, GW_NO_ARGS, GW_AS_CONTROL);
        double took = (double)(gw_now() - began) / GW_MILLISECOND;
        double theirs =
            gw_as_float(scope, gw_arg(scope, gw_items(scope, clocks), 1)) / GW_MILLISECOND;
        if (took < best.round_trip_ms)
            best = (distance){took, theirs - before - took / 2};
    }
    return best;
}

static void check_way(gw_checkup *checkup, gw_scope *scope, const gw_member *member, distance far)
{
    gw_node *node = scope->node;
    pthread_mutex_lock(&node->lock);
    gw_way way = gw_transport_way(node->transport, member->id);
    const char *trouble =
        gw_scope_print(scope, "%s", gw_transport_trouble(node->transport, member->id));
    pthread_mutex_unlock(&node->lock);
    const char *time = gw_show_milliseconds(scope, far.round_trip_ms);
    if (way != GW_WAY_RELAYED) {
        gw_find(checkup, GW_FINE, member->name, "%s %s, %s there and back", member->address.text,
                way == GW_WAY_MEMORY ? "through shared memory" : "over TCP", time);
    } else if (!*member->address.text) {
        gw_find(checkup, GW_FINE, member->name,
                "it only dials out, so the first node relays; %s there and back", time);
    } else {
        gw_find(checkup, GW_WORRYING, member->name,
                "%s cannot be dialled%s%s, so the first node relays; %s there and back",
                member->address.text, *trouble ? ": " : "", trouble, time);
        gw_advise(
            "open that port to this host, or give the node --advertise or GRADWIRE_ADVERTISE");
    }
}

static void check_settings(gw_checkup *checkup, gw_scope *scope, const gw_node_report *report,
                           const gw_node_report *founder)
{
    const char *name = report->member->name;
    const char *version = gw_text_in(scope, report->status, "version");
    if (strcmp(version, gw_version()) != 0) {
        gw_find(checkup, GW_WORRYING, name, "it has gradwire %s, and this host has %s", version,
                gw_version());
        gw_advise("install one version everywhere, if the later one's features are needed");
    }
    double silence = gw_number_in(scope, report->status, "silence_ms");
    if (founder && founder->status &&
        silence != gw_number_in(scope, founder->status, "silence_ms")) {
        gw_find(checkup, GW_WORRYING, name, "its silence limit is %.0f ms, and %s's is %.0f ms",
                silence, founder->member->name, gw_number_in(scope, founder->status, "silence_ms"));
        gw_advise("give all nodes the same GRADWIRE_SILENCE_MS");
    }
    double used = gw_number_in(scope, gw_get(scope, report->status, "counters"), "parameter_bytes");
    double limit = gw_number_in(scope, report->status, "parameter_limit_bytes");
    if (used > 0.9 * limit) {
        gw_find(checkup, GW_WORRYING, name, "its parameters take %s of the %s that they may",
                gw_show_bytes(scope, used), gw_show_bytes(scope, limit));
        gw_advise("raise --memory-mib, or restore a checkpoint on more servers");
    }
}

static void check_member(gw_checkup *checkup, gw_node *node, const gw_node_report *report,
                         const gw_node_report *founder)
{
    const char *name = report->member->name;
    gw_scope *scope =
        gw_scope_begin(node, &GW_SCOPE_OPTIONS(.timeout_ms = PINGS * (int64_t)PATIENCE_MS));
    if (!report->status)
        gw_fail(scope, GW_ERR_TIMEOUT, "%s", report->trouble);
    distance far = measure(scope, report->member->id);
    if (gw_ok(scope)) {
        check_way(checkup, scope, report->member, far);
        check_settings(checkup, scope, report, founder);
    }
    if (gw_ok(scope) && fabs(far.skew_ms) > TOLERATED_SKEW_MS + far.round_trip_ms) {
        gw_find(checkup, GW_WORRYING, name,
                "its clock is %s %s this host's, which only logs and TensorBoard mind",
                gw_show_milliseconds(scope, fabs(far.skew_ms)),
                far.skew_ms > 0 ? "ahead of" : "behind");
        gw_advise("run NTP on both");
    }
    if (gw_scope_end(scope) != GW_OK) {
        gw_find(checkup, GW_BROKEN, name, "it does not answer: %s", gw_last_error());
        gw_advise("see whether its process is stopped, or its host is out of memory or cut off");
    }
}

void gw_check_job(gw_checkup *checkup, const char *address, bool encrypt)
{
    gw_node *node;
    gw_status status = gw_try_visit(address, encrypt, &node);
    if (status != GW_OK) {
        gw_find(checkup, GW_BROKEN, "job", "%s", gw_last_error());
        gw_advise("%s", advice_on_joining(status, gw_last_error()));
        return;
    }
    gw_scope *scope = gw_scope_begin(node, NULL);
    gw_survey survey = gw_take_survey(scope, true);
    gw_find(checkup, GW_FINE, "job", "%s takes the key, and has %zu member%s", address,
            survey.count, survey.count == 1 ? "" : "s");
    const gw_node_report *founder = NULL;
    for (size_t i = 0; i < survey.count; i++)
        founder = survey.items[i].member->id == node->head ? &survey.items[i] : founder;
    for (size_t i = 0; i < survey.count; i++)
        check_member(checkup, node, &survey.items[i], founder);
    if (gw_scope_end(scope) != GW_OK)
        gw_find(checkup, GW_BROKEN, "job", "%s", gw_last_error());
    gw_node_close(node);
}

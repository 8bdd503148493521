#include "proto/store/discovery.h"

#include "base/descriptor.h"
#include "proto/link/scout.h"
#include "proto/rpc/interruption.h"
#include "proto/store/archive.h"

#include <poll.h>
#include <sodium.h>

enum { KNOCK_MS = 1000, PAUSE_MS = 20, LONGEST_PAUSE_MS = 500, QUIET_MS = 2000 };

/* A process that is paused takes connections, but does not greet. */
typedef enum presence { ABSENT, MUTE, GREETS } presence;

static bool is_ready(const gw_scout *scout, short events)
{
    return poll(&(struct pollfd){scout->socket, events, 0}, 1, KNOCK_MS) == 1;
}

static presence knock(const char *text)
{
    gw_address address;
    gw_scout scout = {.socket = -1};
    presence found = ABSENT;
    if (gw_address_parse(text, false, &address, &(gw_error){0}) &&
        gw_scout_dial(&scout, &address) && is_ready(&scout, POLLOUT) && gw_scout_greet(&scout) == 0)
        found =
            is_ready(&scout, POLLIN) && recv(scout.socket, &(char){0}, 1, 0) == 1 ? GREETS : MUTE;
    gw_descriptor_close(&scout.socket);
    return found;
}

/* Whether it is safe to start a new job over this one's keys. If not, `wait` says why. */
static bool is_over(const gw_archived_job *job, gw_error *wait)
{
    if (!job->reign.revision)
        return true;
    for (size_t i = 0; i < job->member_count; i++) {
        const gw_member *member = &job->members[i];
        if (member->is_heir && knock(member->address.text) != ABSENT)
            return gw_error_set(wait, GW_ERR_TIMEOUT,
                                "the job's head at %s does not answer, and no other has taken over",
                                job->reign.address.text);
    }
    return !job->has_lease ||
           gw_error_set(wait, GW_ERR_TIMEOUT,
                        "the job's head at %s does not answer, and its lease has yet to run out",
                        job->reign.address.text);
}

/* Others read this in etcd, so it cannot be left to them to know the host. */
static void choose_own_address(gw_settings *settings, const gw_etcd *etcd, gw_error *error)
{
    if (settings->advertises ||
        (settings->has_listen && !gw_address_is_wildcard(&settings->listen)))
        return;
    gw_address remote;
    gw_address own;
    if (!gw_address_parse(gw_etcd_endpoint(etcd), true, &remote, error) ||
        !gw_address_toward(&remote, &own, error))
        return;
    if (!settings->has_listen)
        settings->listen = own;
    else if (gw_address_is_loopback(&own))
        gw_error_set(error, GW_ERR_INVALID,
                     "it listens on every interface and etcd is on loopback, so say with "
                     "--advertise where others are to dial it");
    settings->advertise = own;
    settings->advertises = true;
}

static gw_node *open_with(const gw_settings *settings, gw_etcd *etcd, gw_error *error)
{
    gw_node *node = error->status == GW_OK ? gw_node_open(settings, error) : NULL;
    if (!node || !settings->is_heir || gw_archive_attach(node, etcd, error))
        return node;
    gw_node_destroy(node, error);
    return NULL;
}

/* NULL, with no error, if another came first. */
static gw_node *found_job(gw_settings *settings, gw_etcd *etcd, const gw_reign *last,
                          gw_error *error)
{
    settings->is_founder = true;
    choose_own_address(settings, etcd, error);
    gw_node *node = open_with(settings, etcd, error);
    if (!node)
        return NULL;
    gw_scope scope;
    gw_scope_init_unseen(&scope, node);
    bool is_head = gw_archive_found(&scope, last);
    gw_scope_clear(&scope);
    if (is_head)
        return node;
    if (!gw_ok(&scope))
        gw_error_copy(error, &scope.error);
    gw_node_destroy(node, error);
    return NULL;
}

/* The port is bound only once the head answers: it may be the dead head's, which must refuse. */
static gw_node *try_once(gw_scope *scope, const gw_settings *given, gw_etcd *etcd, gw_error *wait)
{
    gw_scope looking;
    gw_scope_init_child(&looking, scope);
    gw_archived_job job = gw_archive_read(&looking, etcd);
    gw_settings settings = *given;
    gw_node *node = NULL;
    if (!gw_ok(&looking)) {
        gw_error_copy(looking.error.status == GW_ERR_IO ? wait : &scope->error, &looking.error);
    } else if (knock(job.reign.address.text) == GREETS) {
        gw_settings_join_at(&settings, job.reign.address.text, &scope->error);
        node = open_with(&settings, etcd, &scope->error);
    } else if (is_over(&job, wait) && settings.may_found) {
        node = found_job(&settings, etcd, &job.reign, &scope->error);
    }
    gw_error_set(wait, GW_ERR_TIMEOUT, "no server has started the job");
    sodium_memzero(&settings.key, sizeof settings.key);
    gw_scope_clear(&looking);
    return node;
}

static gw_node *seek(gw_scope *scope, const gw_settings *settings, gw_etcd *etcd)
{
    gw_logger log = {0};
    gw_logger_configure(&log, &scope->error);
    gw_time deadline = gw_deadline_after(settings->start_ms);
    gw_time tells_at = gw_deadline_after(QUIET_MS);
    for (int64_t pause_ms = PAUSE_MS; gw_ok(scope);
         pause_ms += pause_ms < LONGEST_PAUSE_MS ? PAUSE_MS : 0) {
        gw_error wait = {0};
        gw_node *node = try_once(scope, settings, etcd, &wait);
        if (node || !gw_ok(scope))
            return node;
        if (gw_now() >= deadline)
            return gw_scope_fail_with(scope, &wait);
        if (gw_now() >= tells_at && settings->role == GW_ROLE_SERVER) {
            gw_log_at(&log, GW_LOG_WARNING, "waiting to join: %s", wait.text);
            tells_at = GW_NEVER;
        }
        for (gw_time end = gw_deadline_after(pause_ms);
             gw_now() < end && !gw_thread_is_interrupted(&scope->error);)
            nanosleep(&(struct timespec){.tv_nsec = PAUSE_MS * GW_MILLISECOND}, NULL);
    }
    return NULL;
}

gw_node *gw_node_open_in_job(const gw_node_options *options, gw_error *error)
{
    gw_settings settings;
    if (!gw_settings_read(options, &settings, error))
        return NULL;
    gw_scope scope;
    gw_scope_init(&scope, NULL, NULL);
    gw_etcd *etcd =
        settings.seeks_job || settings.is_heir ? gw_etcd_open(&scope, settings.store) : NULL;
    gw_node *node = NULL;
    if (etcd && settings.seeks_job) {
        node = seek(&scope, &settings, etcd);
        gw_error_locate(&scope.error, "cannot join the job at %s", settings.store);
    } else {
        node = open_with(&settings, etcd, &scope.error);
    }
    sodium_memzero(&settings.key, sizeof settings.key);
    gw_scope_clear(&scope);
    if (!node)
        gw_error_copy(error, &scope.error);
    return node;
}

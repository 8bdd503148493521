#include "proto/store/archive.h"

#include "base/text.h"
#include "io/formats/json.h"

#include <inttypes.h>

#define HEAD "head"
#define ALIVE "alive"

enum { FORMAT = 1, LARGEST_VALUE = 1 << 20, PAUSE_MS = 50, LONGEST_LEASE_SECONDS = 3600 };

static gw_value *read_json(gw_scope *scope, const gw_etcd_entry *entry)
{
    return gw_json_read(scope, entry->value, strlen(entry->value));
}

static gw_reign read_reign(gw_scope *scope, const gw_etcd_entry *entry)
{
    gw_value *map = read_json(scope, entry);
    if (gw_int_in(scope, map, "format", 1, INT64_MAX) != FORMAT)
        gw_fail(scope, GW_ERR_PROTOCOL, "a later version of gradwire wrote it");
    gw_reign reign = {.revision = entry->revision,
                      .job = (uint64_t)gw_int_in(scope, map, "job", INT64_MIN, INT64_MAX),
                      .head = (uint32_t)gw_int_in(scope, map, "head", 1, GW_LAST_NODE_ID),
                      .last_id = (uint32_t)gw_int_in(scope, map, "last_id", 1, GW_LAST_NODE_ID),
                      .term = gw_int_in(scope, map, "term", 0, INT64_MAX / 2),
                      .writes = gw_int_in(scope, map, "writes", 0, INT64_MAX / 2)};
    gw_text_copy(reign.address.text, sizeof reign.address.text,
                 gw_as_string(scope, gw_get(scope, map, "address")));
    return reign;
}

static const char *print_reign(gw_scope *scope, const gw_reign *reign)
{
    gw_row fields = {.scope = scope};
    gw_row_put(&fields, "format", gw_int(scope, FORMAT));
    gw_row_put(&fields, "job", gw_int(scope, (int64_t)reign->job));
    gw_row_put(&fields, "head", gw_int(scope, reign->head));
    gw_row_put(&fields, "address", gw_string(scope, reign->address.text));
    gw_row_put(&fields, "last_id", gw_int(scope, reign->last_id));
    gw_row_put(&fields, "term", gw_int(scope, reign->term));
    gw_row_put(&fields, "writes", gw_int(scope, reign->writes));
    return gw_json_write(scope, gw_map(scope, gw_row_args(&fields)), false);
}

gw_archived_job gw_archive_read(gw_scope *scope, gw_etcd *etcd)
{
    gw_archived_job found = {.all = gw_etcd_list(scope, etcd, "")};
    found.members = gw_scope_allocate(scope, found.all.count + 1, sizeof(gw_member));
    for (size_t i = 0; i < found.all.count && gw_ok(scope); i++) {
        const gw_etcd_entry *entry = &found.all.items[i];
        if (strcmp(entry->key, HEAD) == 0)
            found.reign = read_reign(scope, entry);
        else if (strncmp(entry->key, GW_ARCHIVED_MEMBERS, strlen(GW_ARCHIVED_MEMBERS)) == 0)
            found.members[found.member_count++] =
                gw_member_from_value(scope, read_json(scope, entry));
        found.has_lease |= strcmp(entry->key, ALIVE) == 0;
        gw_error_locate(&scope->error, "the job's key '%s' in etcd", entry->key);
    }
    return gw_ok(scope) ? found : (gw_archived_job){0};
}

const gw_member *gw_archived_member(const gw_archived_job *job, uint32_t id)
{
    for (size_t i = 0; i < job->member_count; i++) {
        if (job->members[i].id == id)
            return &job->members[i];
    }
    return NULL;
}

/* So that a job that follows this one need not wait for that to run out. */
static void on_close(gw_node *node, void *state, gw_error *error)
{
    (void)node, (void)error;
    gw_archive *archive = state;
    gw_scope scope;
    gw_scope_init(&scope, NULL, NULL);
    if (archive->lease && !archive->is_away)
        gw_etcd_end_lease(&scope, archive->etcd, archive->lease);
    gw_scope_clear(&scope);
    gw_object_release(archive->etcd);
}

static const gw_service service = {.size = sizeof(gw_archive), .on_close = on_close};

bool gw_archive_attach(gw_node *node, gw_etcd *etcd, gw_error *error)
{
    gw_archive *archive = gw_node_attach(node, &service, error);
    if (archive)
        archive->etcd = gw_object_retain(etcd);
    return archive != NULL;
}

gw_archive *gw_archive_of(const gw_node *node)
{
    return gw_node_service(node, &service);
}

void gw_archive_note_outcome(gw_scope *scope)
{
    gw_archive *archive = gw_archive_of(scope->node);
    if (scope->error.status == GW_ERR_CLOSED) /* the trouble is this node's */
        return;
    if (!gw_ok(scope) && !archive->is_away)
        gw_log_at(&scope->node->log, GW_LOG_WARNING,
                  "nobody can join or be declared dead until etcd is back: %s", scope->error.text);
    else if (gw_ok(scope) && archive->is_away)
        gw_log_at(&scope->node->log, GW_LOG_WARNING, "etcd is back");
    archive->is_away = !gw_ok(scope);
}

bool gw_archive_is_at_hand(gw_scope *scope)
{
    gw_etcd_list(scope, gw_archive_of(scope->node)->etcd, HEAD);
    gw_archive_note_outcome(scope);
    return gw_ok(scope);
}

/* Before its threads run, a node has only its time for starting. */
static bool pause_for_etcd(gw_scope *scope, const gw_error *trouble)
{
    gw_node *node = scope->node;
    if (node->pool.has_started)
        return gw_pool_pause(scope, PAUSE_MS);
    if (trouble->status != GW_ERR_IO ||
        gw_now() > gw_later_by(node->opened_at, node->settings.start_ms))
        gw_scope_fail_with(scope, trouble);
    struct timespec pause = gw_timespec(PAUSE_MS * GW_MILLISECOND);
    nanosleep(&pause, NULL);
    return gw_ok(scope);
}

/* The first change is left for the head's key. It is tried until its outcome is known, and one that
 * finds its own words there has succeeded before. */
static bool swap_in(gw_scope *scope, gw_reign next, gw_etcd_change *changes, size_t count)
{
    gw_archive *archive = gw_archive_of(scope->node);
    next.writes++;
    changes[0] = (gw_etcd_change){.key = HEAD, .value = print_reign(scope, &next)};
    for (bool goes_on = gw_ok(scope); goes_on;) {
        gw_scope attempt;
        gw_scope_init_child(&attempt, scope);
        gw_etcd_entry head =
            gw_etcd_swap(&attempt, archive->etcd, HEAD, next.revision, changes, count);
        bool is_ours = strcmp(head.value, changes[0].value) == 0;
        gw_archive_note_outcome(&attempt);
        gw_scope_clear(&attempt);
        if (is_ours) {
            archive->reign = next;
            archive->reign.revision = head.revision;
            return true;
        }
        goes_on = !gw_ok(&attempt) && pause_for_etcd(scope, &attempt.error);
    }
    return false;
}

void gw_archive_disowns(gw_scope *scope)
{
    gw_fail(scope, GW_ERR_CLOSED,
            "this node was declared dead, or etcd has lost the job's keys; it must join anew");
    gw_node_end(scope->node, &scope->error);
}

static int64_t write_with(gw_scope *scope, const char *key, gw_value *value, uint32_t id)
{
    gw_archive *archive = gw_ok(scope) ? gw_archive_of(scope->node) : NULL;
    if (!archive)
        return 0;
    /* Not in a request's scope, since its caller's giving up must not leave the outcome open. */
    gw_scope writing;
    gw_scope_init_unseen(&writing, scope->node);
    const char *text = value ? gw_json_write(&writing, value, false) : NULL;
    if (text && strlen(text) > LARGEST_VALUE)
        gw_fail(&writing, GW_ERR_LIMIT, "etcd takes records of up to 1 MiB, and '%s' has %zu bytes",
                key, strlen(text));
    gw_reign next = archive->reign;
    next.last_id = id > next.last_id ? id : next.last_id;
    gw_etcd_change changes[] = {{0}, {.key = key, .value = text}};
    if (!swap_in(&writing, next, changes, GW_COUNT_OF(changes)) && gw_ok(&writing))
        gw_archive_disowns(&writing);
    gw_scope_leave_child(&writing, scope, NULL);
    return gw_ok(scope) ? archive->reign.revision : 0;
}

int64_t gw_archive_write(gw_scope *scope, const char *key, gw_value *value)
{
    return write_with(scope, key, value, 0);
}

static const char *key_of_member(gw_scope *scope, uint32_t id)
{
    return gw_scope_print(scope, GW_ARCHIVED_MEMBERS "%" PRIu32, id);
}

void gw_archive_write_member(gw_scope *scope, uint32_t id, const gw_member *member)
{
    if (gw_archive_of(scope->node))
        write_with(scope, key_of_member(scope, id),
                   member ? gw_member_to_value(scope, member) : NULL, id);
}

/* Longer than an heir waits before it takes over. */
static int64_t lease_seconds(const gw_node *node)
{
    int64_t seconds = node->settings.silence_ms / 500 + 3;
    return seconds < LONGEST_LEASE_SECONDS ? seconds : LONGEST_LEASE_SECONDS;
}

/* Outside swap_in, which would try for ever with a lease that had run out meanwhile. */
static void take_lease(gw_scope *scope)
{
    gw_archive *archive = gw_archive_of(scope->node);
    gw_etcd_change alive = {.key = ALIVE, .value = ""};
    alive.lease = gw_etcd_grant_lease(scope, archive->etcd, lease_seconds(scope->node));
    int64_t revision = archive->reign.revision;
    if (gw_etcd_swap(scope, archive->etcd, HEAD, revision, &alive, 1).revision != revision &&
        gw_ok(scope))
        gw_archive_disowns(scope);
    archive->lease = gw_ok(scope) ? alive.lease : 0;
}

gw_time gw_archive_renew_lease(gw_scope *scope)
{
    gw_archive *archive = gw_archive_of(scope->node);
    if (gw_now() < archive->renews_at)
        return archive->renews_at;
    if (!archive->lease || !gw_etcd_renew_lease(scope, archive->etcd, archive->lease))
        take_lease(scope);
    gw_archive_note_outcome(scope);
    return archive->renews_at = gw_deadline_after(lease_seconds(scope->node) * 1000 / 4);
}

static gw_reign reign_after(gw_scope *scope, const gw_reign *last)
{
    gw_node *node = scope->node;
    gw_reign next = *last;
    next.head = node->id;
    next.address = gw_settings_public_address(&node->settings, &scope->error);
    pthread_mutex_lock(&node->lock);
    next.job = gw_transport_job(node->transport);
    pthread_mutex_unlock(&node->lock);
    return next;
}

bool gw_archive_found(gw_scope *scope, const gw_reign *last)
{
    gw_reign first =
        reign_after(scope, &(gw_reign){.revision = last->revision, .last_id = GW_FOUNDER});
    gw_etcd_change changes[] = {{0},
                                {.key = GW_ARCHIVED_MEMBERS, .is_prefix = true},
                                {.key = GW_ARCHIVED_RECORDS, .is_prefix = true}};
    if (!swap_in(scope, first, changes, GW_COUNT_OF(changes)))
        return false;
    gw_archive_renew_lease(scope);
    return gw_ok(scope);
}

bool gw_archive_usurp(gw_scope *scope, const gw_reign *last)
{
    gw_reign next = reign_after(scope, last);
    next.term++;
    return swap_in(scope, next, (gw_etcd_change[]){{0}, {.key = key_of_member(scope, last->head)}},
                   2);
}

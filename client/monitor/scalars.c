#include "client/monitor/scalars.h"

#include "base/descriptor.h"
#include "base/text.h"
#include "io/formats/events.h"
#include "io/storage/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct scalars {
    pthread_mutex_t lock;
    char folder[PATH_MAX];
    int file; /* it is made with the first point, by when the node has its name */
    gw_error failure;
} scalars;

static const gw_service scalars_service;

static bool put(const scalars *state, gw_event_record record)
{
    ssize_t written;
    while ((written = write(state->file, record.bytes, record.length)) < 0 && errno == EINTR)
        continue;
    errno = written >= 0 ? ENOSPC : errno;
    return written == (ssize_t)record.length;
}

/* A folder for each node, which TensorBoard shows as a run. Later lives sort after earlier ones. */
static bool begin_file(gw_node *node, scalars *state, double now)
{
    char path[2 * PATH_MAX];
    const char *name = gw_node_name(node);
    bool is_all_dots = !name[strspn(name, ".")];
    snprintf(path, sizeof path, "%s/%s%s", state->folder, is_all_dots ? "node" : "", name);
    mkdir(path, 0777); /* a real failure shows when the file is made */
    GW_APPEND(path, "/events.out.tfevents.%.6f.%d", now, getpid());
    state->file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return state->file >= 0 && put(state, gw_first_event(now));
}

bool gw_records_scalars(const gw_node *node)
{
    return node && gw_node_service(node, &scalars_service);
}

void gw_record_scalar(gw_scope *scope, const char *tag, int64_t step, double value)
{
    size_t length = tag ? strlen(tag) : 0;
    if (!length || length > GW_LONGEST_TAG || !gw_text_is_utf8(tag, length))
        gw_fail(scope, GW_ERR_INVALID, "a tag is 1 to %d bytes of UTF-8, which '%.40s' is not",
                GW_LONGEST_TAG, tag ? tag : "");
    if (!gw_ok(scope) || !gw_records_scalars(scope->node))
        return;
    gw_node *node = scope->node;
    scalars *state = gw_node_service(node, &scalars_service);
    double now = (double)gw_wall_clock() / 1e9;
    pthread_mutex_lock(&state->lock);
    if (state->failure.status == GW_OK &&
        ((state->file < 0 && !begin_file(node, state, now)) ||
         !put(state, gw_scalar_event(now, step, tag, (float)value)))) {
        gw_error_set(&state->failure, GW_ERR_IO, "cannot write for TensorBoard in %s: %s",
                     state->folder, strerror(errno));
        gw_log_at(&node->log, GW_LOG_ERROR, "%s; later points are left out", state->failure.text);
    }
    pthread_mutex_unlock(&state->lock);
}

static void on_close(gw_node *node, void *data, gw_error *error)
{
    (void)node;
    scalars *state = data;
    pthread_mutex_lock(&state->lock);
    gw_error_copy(error, &state->failure);
    gw_error_set(&state->failure, GW_ERR_CLOSED, "the node is closed");
    gw_descriptor_close(&state->file);
    pthread_mutex_unlock(&state->lock);
}

static const gw_service scalars_service = {.size = sizeof(scalars), .on_close = on_close};

bool gw_scalars_attach(gw_node *node, gw_error *error)
{
    const char *folder = node->settings.tensorboard;
    if (!folder)
        return true;
    scalars *state = gw_node_attach(node, &scalars_service, error);
    if (!state)
        return false;
    state->file = -1;
    gw_scope scope;
    gw_scope_init(&scope, NULL, NULL);
    if (strstr(folder, "://"))
        gw_fail(&scope, GW_ERR_INVALID, "it must be a folder of the file system");
    gw_storage_make_folder(&scope, folder);
    if (gw_ok(&scope) && (!realpath(folder, state->folder) ||
                          access(gw_scope_print(&scope, "%s/.", folder), W_OK) != 0))
        gw_fail(&scope, GW_ERR_IO, "%s", strerror(errno));
    gw_error_locate(&scope.error, "cannot write for TensorBoard in %s", folder);
    gw_scope_clear(&scope);
    return gw_ok(&scope) || gw_error_copy(error, &scope.error);
}

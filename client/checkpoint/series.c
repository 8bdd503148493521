#include "client/checkpoint/series.h"

#include "base/log.h"
#include "base/text.h"
#include "io/storage/storage.h"

#include <fnmatch.h>
#include <inttypes.h>

#define LATEST "latest"
#define PREFIX "checkpoint-"

enum { LARGEST_MANIFEST = 1 << 30, LARGEST_LATEST = 1 << 20, DISCARDING_MS = 3000 };

/* NULL if it is no series. */
static const char *read_latest(gw_scope *scope, const char *folder)
{
    const char *uri = gw_storage_join(scope, folder, LATEST);
    gw_gathered *text = gw_storage_read_if_there(scope, uri, LARGEST_LATEST);
    if (text) {
        text->bytes.items[strcspn(text->bytes.items, " \r\n")] = '\0';
        gw_check_plain_name(scope, text->bytes.items);
    }
    if (*uri)
        gw_error_locate(&scope->error, "%s", uri);
    return text && gw_ok(scope) ? text->bytes.items : NULL;
}

gw_manifest gw_series_open(gw_scope *scope, const char *folder)
{
    folder = gw_storage_locate(scope, folder);
    const char *latest = read_latest(scope, folder);
    folder = latest ? gw_storage_join(scope, folder, latest) : folder;
    const char *uri = gw_storage_join(scope, folder, GW_MANIFEST_NAME);
    if (!gw_ok(scope))
        return (gw_manifest){0};
    gw_gathered *text = gw_storage_read_if_there(scope, uri, LARGEST_MANIFEST);
    if (!text)
        gw_fail(scope, latest ? GW_ERR_INVALID : GW_ERR_NOT_FOUND,
                "it is missing, so there is no whole checkpoint there");
    gw_manifest manifest =
        text ? gw_manifest_parse(scope, text->bytes.items, text->bytes.count) : (gw_manifest){0};
    gw_error_locate(&scope->error, "%s", uri);
    manifest.folder = folder;
    return manifest;
}

/* 0 for a name that is not a checkpoint's. */
static int64_t number_in(const char *name)
{
    int64_t number;
    return strncmp(name, PREFIX, strlen(PREFIX)) == 0 &&
                   gw_text_to_int(name + strlen(PREFIX), 1, INT64_MAX / 2, &number)
               ? number
               : 0;
}

static const char *text_of(const gw_value *string)
{
    return ((const gw_blob *)string)->bytes;
}

static int latest_first(const void *a, const void *b)
{
    int64_t first = number_in(text_of(*(gw_value *const *)a));
    int64_t second = number_in(text_of(*(gw_value *const *)b));
    return (first < second) - (first > second);
}

/* The latest first. */
static gw_args list_checkpoints(gw_scope *scope, const char *folder)
{
    gw_row found = {.scope = scope};
    gw_args names = gw_storage_list(scope, folder);
    for (size_t i = 0; i < names.count; i++) {
        if (number_in(text_of(names.items[i])))
            gw_row_add(&found, names.items[i]);
    }
    if (found.count)
        qsort(found.items, found.count, sizeof(gw_value *), latest_first);
    return gw_row_args(&found);
}

static bool is_ours(const char *name)
{
    return fnmatch("[0-9a-f]*-[0-9]*-[0-9]*.safetensors*", name, 0) == 0 ||
           fnmatch(GW_MANIFEST_NAME ".*.partial", name, 0) == 0;
}

/* Returns whether it has a manifest. That goes first, so that what is half removed is not taken for
 * whole. A file that a user has put there stays, and the folder with it. */
static bool remove_checkpoint(gw_scope *scope, const char *series, const char *name,
                              bool spares_whole)
{
    const char *folder = gw_storage_join(scope, series, name);
    gw_args files = gw_storage_list(scope, folder);
    bool is_whole = false;
    size_t known = 0;
    for (size_t i = 0; i < files.count; i++)
        is_whole |= strcmp(text_of(files.items[i]), GW_MANIFEST_NAME) == 0;
    if (is_whole && spares_whole)
        return true;
    if (is_whole)
        gw_storage_remove(scope, gw_storage_join(scope, folder, GW_MANIFEST_NAME));
    for (size_t i = 0; i < files.count; i++) {
        if (is_ours(text_of(files.items[i])) && ++known)
            gw_storage_remove(scope, gw_storage_join(scope, folder, text_of(files.items[i])));
    }
    if (known + is_whole == files.count)
        gw_storage_remove(scope, folder);
    return is_whole;
}

static void warn_and_clear(gw_scope *scope, const char *folder)
{
    if (!gw_ok(scope))
        gw_log_at(NULL, GW_LOG_WARNING, "could not tidy %s: %s", folder, scope->error.text);
    gw_scope_clear(scope);
}

/* What saves that were cut off have left takes room that the next may need. */
static void remove_unfinished(const gw_scope *parent, const char *folder, gw_args names)
{
    gw_scope scope;
    gw_scope_init_child(&scope, parent);
    const char *latest = read_latest(&scope, folder);
    for (size_t i = 0;
         i < names.count && (!latest || number_in(text_of(names.items[i])) > number_in(latest));
         i++)
        remove_checkpoint(&scope, folder, text_of(names.items[i]), true);
    warn_and_clear(&scope, folder);
}

const char *gw_series_begin(gw_scope *scope, const char *folder)
{
    gw_args names = list_checkpoints(scope, folder);
    if (names.count)
        remove_unfinished(scope, folder, names);
    const char *name = gw_scope_print(scope, PREFIX "%06" PRId64,
                                      names.count ? number_in(text_of(names.items[0])) + 1 : 1);
    gw_storage_make_folder(scope, gw_storage_join(scope, folder, name));
    return name;
}

void gw_series_commit(gw_scope *scope, const char *folder, const char *name, const char *manifest)
{
    const char *line = gw_scope_print(scope, "%s\n", name);
    gw_storage_put(scope,
                   gw_storage_join(scope, gw_storage_join(scope, folder, name), GW_MANIFEST_NAME),
                   manifest, strlen(manifest));
    gw_storage_put(scope, gw_storage_join(scope, folder, LATEST), line, strlen(line));
}

void gw_series_discard(const char *folder, const char *name)
{
    gw_scope scope;
    gw_scope_init(&scope, NULL, NULL);
    scope.deadline = gw_deadline_after(DISCARDING_MS);
    remove_checkpoint(&scope, folder, name, true);
    warn_and_clear(&scope, folder);
}

void gw_series_prune(const char *folder, const char *name, int64_t keep)
{
    gw_scope scope;
    gw_scope_init(&scope, NULL, NULL);
    gw_args names = list_checkpoints(&scope, folder);
    for (size_t i = 0, kept = 1; i < names.count; i++) {
        const char *other = text_of(names.items[i]);
        if (number_in(other) < number_in(name))
            kept += remove_checkpoint(&scope, folder, other, kept < (size_t)keep);
    }
    warn_and_clear(&scope, folder);
}

#include "io/storage/storage.h"

#include "io/storage/http.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

static void download(gw_scope *scope, const char *url, gw_sink sink)
{
    gw_http_send(scope, gw_http_open(scope, NULL), &(gw_http_request){.url = url, .sink = sink});
}

static const gw_storage web_storage = {.read = download};

static bool has_scheme(const char *uri, const char *scheme)
{
    return strncasecmp(uri, scheme, strlen(scheme)) == 0;
}

/* Turns the URI into what that kind takes. NULL in a scope that has failed. */
static const gw_storage *storage_of(gw_scope *scope, const char **uri)
{
    if (!gw_ok(scope) || !*uri || !**uri)
        return (void *)gw_fail(scope, GW_ERR_INVALID, "no path or URI was given");
    size_t scheme = strspn(*uri, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789");
    if (!scheme || strncmp(*uri + scheme, "://", 3) != 0)
        return &gw_disk_storage;
    if (has_scheme(*uri, "s3:"))
        return &gw_s3_storage;
    if (has_scheme(*uri, "http:") || has_scheme(*uri, "https:"))
        return &web_storage;
    if (!has_scheme(*uri, "file:"))
        gw_fail(scope, GW_ERR_INVALID, "%.*s:// is none of file, s3, http and https", (int)scheme,
                *uri);
    *uri = gw_url_path(scope, *uri);
    return gw_ok(scope) ? &gw_disk_storage : NULL;
}

static const gw_storage *writable_storage_of(gw_scope *scope, const char **uri)
{
    const gw_storage *storage = storage_of(scope, uri);
    if (storage != &web_storage)
        return storage;
    gw_fail(scope, GW_ERR_INVALID, "a web address can only be read; write to a path or s3://");
    return NULL;
}

const char *gw_storage_join(gw_scope *scope, const char *folder, const char *name)
{
    size_t length = strlen(folder);
    return gw_scope_print(scope, "%s%s%s", folder, length && folder[length - 1] == '/' ? "" : "/",
                          name);
}

const char *gw_storage_locate(gw_scope *scope, const char *folder)
{
    char here[PATH_MAX];
    if (storage_of(scope, &folder) != &gw_disk_storage || *folder == '/')
        return gw_ok(scope) ? folder : "";
    if (getcwd(here, sizeof here))
        return gw_storage_join(scope, here, folder);
    gw_fail(scope, GW_ERR_IO, "the working folder: %s", strerror(errno));
    return "";
}

void gw_storage_read(gw_scope *scope, const char *uri, gw_sink sink)
{
    const gw_storage *storage = storage_of(scope, &uri);
    if (storage)
        storage->read(scope, uri, sink);
}

gw_gathered *gw_storage_read_if_there(gw_scope *scope, const char *uri, size_t limit)
{
    gw_gathered *all = gw_gathered_create(scope, limit);
    if (!all)
        return NULL;
    gw_storage_read(scope, uri, gw_gathering_sink(all));
    if (scope->error.status != GW_ERR_NOT_FOUND)
        return gw_ok(scope) ? all : NULL;
    scope->error.status = GW_OK;
    return NULL;
}

gw_output *gw_storage_create(gw_scope *scope, const char *uri)
{
    const gw_storage *storage = writable_storage_of(scope, &uri);
    return storage ? storage->create(scope, uri) : NULL;
}

void gw_storage_put(gw_scope *scope, const char *uri, const void *bytes, size_t length)
{
    gw_output *output = gw_storage_create(scope, uri);
    gw_output_write(scope, output, bytes, length);
    gw_output_finish(scope, output);
}

void gw_storage_make_folder(gw_scope *scope, const char *uri)
{
    const gw_storage *storage = writable_storage_of(scope, &uri);
    if (storage && storage->make_folder)
        storage->make_folder(scope, uri);
}

gw_args gw_storage_list(gw_scope *scope, const char *folder)
{
    gw_row names = {.scope = scope};
    const gw_storage *storage = writable_storage_of(scope, &folder);
    if (storage)
        storage->list(scope, folder, &names);
    return gw_ok(scope) ? gw_row_args(&names) : GW_NO_ARGS;
}

void gw_storage_remove(gw_scope *scope, const char *uri)
{
    const gw_storage *storage = writable_storage_of(scope, &uri);
    if (storage)
        storage->remove(scope, uri);
}

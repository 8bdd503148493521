/* Files by URI: a path, file://, s3://BUCKET/KEY, or for reading http:// and https://. As a file,
 * "-" is standard input or output. Errors do not name the place, because the caller does. */
#pragma once

#include "base/value.h"
#include "io/sink.h"

/* A folder's URI as another process would need it. The scope owns the text, which is "" on failure.
 */
const char *gw_storage_locate(gw_scope *scope, const char *folder);
const char *gw_storage_join(gw_scope *scope, const char *folder, const char *name);

/* The bytes as they are. */
void gw_storage_read(gw_scope *scope, const char *uri, gw_sink sink);
/* The same for a small one. NULL, with no error, if there is none. */
gw_gathered *gw_storage_read_if_there(gw_scope *scope, const char *uri, size_t limit);

/* The scope owns it. It replaces any file of that name when it is finished. */
gw_output *gw_storage_create(gw_scope *scope, const char *uri);
void gw_storage_put(gw_scope *scope, const char *uri, const void *bytes, size_t length);

/* With those above it. */
void gw_storage_make_folder(gw_scope *scope, const char *uri);
/* The names, as strings, of the files and folders right in it. */
gw_args gw_storage_list(gw_scope *scope, const char *folder);
/* A file or an empty folder, which need not exist. */
void gw_storage_remove(gw_scope *scope, const char *uri);

/* One kind of storage. Those that only read leave the rest NULL. */
typedef struct gw_storage {
    void (*read)(gw_scope *scope, const char *place, gw_sink sink);
    gw_output *(*create)(gw_scope *scope, const char *place);
    void (*make_folder)(gw_scope *scope, const char *place);
    void (*list)(gw_scope *scope, const char *place, gw_row *names);
    void (*remove)(gw_scope *scope, const char *place);
} gw_storage;

extern const gw_storage gw_disk_storage, gw_s3_storage;

/* Objects in S3, and in stores that speak as it does. libcurl signs a URL as it is written, so each
 * is in its canonical form: escaped, with its parameters in order and an "=" after each. */
#include "base/text.h"
#include "io/storage/http.h"
#include "io/storage/storage.h"
#include "io/storage/xml.h"

enum {
    FIRST_PART_BYTES = 8 << 20,
    PARTS_OF_A_SIZE = 1000, /* it then doubles, so that the 10,000 that S3 allows hold 8 TiB */
    LONGEST_LIST = 16 << 20,
    ABORTING_MS = 2000,
};

typedef struct object {
    gw_http *http;
    const char *bucket_url, *key, *url;
} object;

static const char *bucket_url(gw_scope *scope, const gw_aws *aws, const char *bucket)
{
    if (*aws->endpoint)
        return gw_storage_join(scope, aws->endpoint, bucket);
    /* Amazon's certificate covers no name with a dot of the bucket's own. */
    return strchr(bucket, '.')
               ? gw_scope_print(scope, "https://s3.%s.amazonaws.com/%s", aws->region, bucket)
               : gw_scope_print(scope, "https://%s.s3.%s.amazonaws.com", bucket, aws->region);
}

static object find(gw_scope *scope, const char *uri)
{
    const char *path = uri + strlen("s3://");
    size_t length = strcspn(path, "/");
    const char *bucket = gw_scope_print(scope, "%.*s", (int)length, path);
    if (!length || strcmp(bucket, gw_url_escape(scope, bucket, "")) != 0)
        gw_fail(scope, GW_ERR_INVALID, "'%s' is not the name of a bucket", bucket);
    const gw_aws *aws = gw_aws_read(scope);
    object found = {gw_http_open(scope, aws), aws ? bucket_url(scope, aws, bucket) : "",
                    path + length + (path[length] == '/'), NULL};
    found.url = gw_storage_join(scope, found.bucket_url, gw_url_escape(scope, found.key, "/"));
    return found;
}

static void read_object(gw_scope *scope, const char *uri, gw_sink sink)
{
    object found = find(scope, uri);
    gw_http_send(scope, found.http, &(gw_http_request){.url = found.url, .sink = sink});
}

typedef struct upload {
    gw_output output;
    gw_scope memory; /* owns the rest, which an abort needs after the caller's scope has failed */
    object target;
    const char *id; /* escaped; NULL unless a multipart upload is open */
    size_t parts;
    gw_gathered *pending, *receipts;
} upload;

static gw_http_answer send_body(gw_scope *scope, const upload *self, const char *method,
                                const char *query, const gw_gathered *body)
{
    const char *url = gw_scope_print(scope, "%s%s", self->target.url, query);
    return gw_http_send(scope, self->target.http,
                        &(gw_http_request){method, url, body ? body->bytes.items : "",
                                           .body_size = body ? body->bytes.count : 0});
}

static void add_to_receipts(gw_scope *scope, upload *self, const char *text)
{
    gw_sink_write(scope, gw_gathering_sink(self->receipts), text, strlen(text));
}

static void begin_parts(gw_scope *scope, upload *self)
{
    const char *answer = send_body(scope, self, "POST", "?uploads=", NULL).text;
    const char *id = gw_url_escape(&self->memory, gw_xml_text(scope, answer, "UploadId"), "");
    gw_scope_fail_with(scope, &self->memory.error);
    if (*id)
        self->id = id;
    else
        gw_fail(scope, GW_ERR_IO, "the server began an upload, but gave it no id");
    add_to_receipts(scope, self, "<CompleteMultipartUpload>");
}

static void send_part(gw_scope *scope, upload *self)
{
    if (!self->parts++)
        begin_parts(scope, self);
    if (!gw_ok(scope))
        return;
    const char *query = gw_scope_print(scope, "?partNumber=%zu&uploadId=%s", self->parts, self->id);
    const char *etag = send_body(scope, self, "PUT", query, self->pending).etag;
    add_to_receipts(scope, self,
                    gw_scope_print(scope,
                                   "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>",
                                   self->parts, etag));
    self->pending->bytes.count = 0;
}

static void write_object(gw_scope *scope, void *state, const unsigned char *bytes, size_t length)
{
    upload *self = state;
    while (length && gw_ok(scope)) {
        /* One byte less leaves room for the NUL, in an array that grows by doubling. */
        size_t part = ((size_t)FIRST_PART_BYTES << self->parts / PARTS_OF_A_SIZE) - 1;
        size_t taken = gw_smaller(length, part - self->pending->bytes.count);
        if (!taken)
            send_part(scope, self);
        gw_sink_write(scope, gw_gathering_sink(self->pending), bytes, taken);
        bytes += taken;
        length -= taken;
    }
}

static void finish_object(gw_scope *scope, gw_output *output)
{
    upload *self = (upload *)output;
    if (!self->id) {
        send_body(scope, self, "PUT", "", self->pending);
        return;
    }
    send_part(scope, self);
    add_to_receipts(scope, self, "</CompleteMultipartUpload>");
    send_body(scope, self, "POST", gw_scope_print(scope, "?uploadId=%s", self->id), self->receipts);
    self->id = gw_ok(scope) ? NULL : self->id;
}

/* The parts of an upload that is left open are kept, and billed, though nothing lists them. */
static void destroy_upload(void *output)
{
    upload *self = output;
    gw_scope *scope = &self->memory;
    scope->deadline = gw_deadline_after(ABORTING_MS);
    if (self->id)
        gw_http_send(
            scope, self->target.http,
            &(gw_http_request){"DELETE", .url = gw_scope_print(scope, "%s?uploadId=%s",
                                                               self->target.url, self->id)});
    gw_scope_clear(scope);
}

static gw_output *create_object(gw_scope *scope, const char *uri)
{
    upload *self = gw_scope_create(scope, sizeof *self, destroy_upload);
    if (!self)
        return NULL;
    gw_scope_init(&self->memory, NULL, NULL);
    self->output.sink = (gw_sink){.write = write_object, .state = self};
    self->output.finish = finish_object;
    self->target = find(&self->memory, uri);
    self->pending = gw_gathered_create(&self->memory, SIZE_MAX);
    self->receipts = gw_gathered_create(&self->memory, LONGEST_LIST);
    gw_scope_fail_with(scope, &self->memory.error);
    if (!*self->target.key)
        gw_fail(scope, GW_ERR_INVALID, "it names a bucket, but no file in it");
    return gw_ok(scope) ? &self->output : NULL;
}

static void add_names(gw_row *names, const char *page, const char *tag, const char *prefix)
{
    size_t skipped = strlen(prefix);
    while ((page = gw_xml_find(page, tag))) {
        const char *path = gw_xml_decode(names->scope, page);
        size_t length = strncmp(path, prefix, skipped) == 0 ? strcspn(path + skipped, "/") : 0;
        if (length && gw_text_is_utf8(path + skipped, length))
            gw_row_add(names, gw_string_from(names->scope, path + skipped, length));
    }
}

static void list_objects(gw_scope *scope, const char *uri, gw_row *names)
{
    object folder = find(scope, uri);
    const char *prefix = *folder.key ? gw_storage_join(scope, folder.key, "") : "";
    const char *token = "";
    do {
        const char *url = gw_scope_print(scope, "%s/?%s%s%sdelimiter=%%2F&list-type=2&prefix=%s",
                                         folder.bucket_url, *token ? "continuation-token=" : "",
                                         gw_url_escape(scope, token, ""), *token ? "&" : "",
                                         gw_url_escape(scope, prefix, ""));
        const char *page = gw_http_send(scope, folder.http, &(gw_http_request){.url = url}).text;
        add_names(names, page, "Key", prefix);
        add_names(names, page, "Prefix", prefix);
        bool goes_on = strcmp(gw_xml_text(scope, page, "IsTruncated"), "true") == 0;
        const char *next = goes_on ? gw_xml_text(scope, page, "NextContinuationToken") : "";
        if (goes_on && (!*next || strcmp(next, token) == 0))
            gw_fail(scope, GW_ERR_IO, "the server's list goes on, but it does not say where");
        token = next;
    } while (*token && gw_ok(scope));
}

static void remove_object(gw_scope *scope, const char *uri)
{
    object found = find(scope, uri);
    gw_http_send(scope, found.http, &(gw_http_request){"DELETE", .url = found.url});
    if (scope->error.status == GW_ERR_NOT_FOUND)
        scope->error.status = GW_OK;
}

const gw_storage gw_s3_storage = {read_object, create_object, NULL, list_objects, remove_object};

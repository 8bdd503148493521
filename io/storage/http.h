/* Requests through libcurl, which are tried again after a failure that may pass. */
#pragma once

#include "io/sink.h"
#include "io/storage/aws.h"

/* A counted object, which keeps its connection between requests. Not thread-safe. */
typedef struct gw_http gw_http;

/* Before any use of libcurl. */
void gw_start_curl(void);

/* The scope owns it. With AWS settings, which must outlast it, its requests are S3's. */
gw_http *gw_http_open(gw_scope *scope, const gw_aws *aws);

typedef struct gw_http_request {
    const char *method; /* NULL for GET */
    const char *url;
    const char *body; /* NULL for none */
    size_t body_size;
    /* If set, it gets the answer, and a download that breaks off goes on from where it was. */
    gw_sink sink;
} gw_http_request;

/* Its texts last until the next request. */
typedef struct gw_http_answer {
    const char *text; /* without a sink */
    const char *etag;
} gw_http_answer;

gw_http_answer gw_http_send(gw_scope *scope, gw_http *http, const gw_http_request *request);

/* The scope owns what the rest give, which is "" on failure. */

/* All but letters, digits, "-._~" and the bytes of `kept` become %XX. */
const char *gw_url_escape(gw_scope *scope, const char *text, const char *kept);
/* Decoded. */
const char *gw_url_path(gw_scope *scope, const char *url);

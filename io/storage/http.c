#include "io/storage/http.h"

#include "base/text.h"
#include "io/storage/xml.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sodium.h>
#include <stdio.h>

static const long CONNECT_SECONDS = 15;
static const long STALL_SECONDS = 30;
static const long MOST_REDIRECTS = 8;

enum { WEB_ATTEMPTS = 4, FIRST_PAUSE_MS = 100, MOST_DOUBLINGS = 7, LONGEST_ANSWER = 16 << 20 };
enum { ETAG_SIZE = 256 };

struct gw_http {
    gw_object object;
    CURL *curl;
    const gw_aws *aws;
    struct curl_slist *headers;
    gw_gathered *answer; /* held */
    char etag[ETAG_SIZE];
};

typedef struct exchange {
    gw_scope *scope;
    gw_http *http;
    const gw_http_request *request;
    uint64_t received, resumed_at;
    char first_etag[ETAG_SIZE];
    char detail[CURL_ERROR_SIZE];
} exchange;

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

void gw_start_curl(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
}

static void destroy(void *self)
{
    gw_http *http = self;
    curl_easy_cleanup(http->curl);
    curl_slist_free_all(http->headers);
    gw_object_release(http->answer);
}

static void add_header(gw_scope *scope, gw_http *http, const char *line)
{
    struct curl_slist *longer = gw_ok(scope) ? curl_slist_append(http->headers, line) : NULL;
    if (longer)
        http->headers = longer;
    else
        gw_scope_no_memory(scope);
}

gw_http *gw_http_open(gw_scope *scope, const gw_aws *aws)
{
    gw_start_curl();
    gw_http *http = gw_scope_create(scope, sizeof *http, destroy);
    if (!http || !(http->curl = curl_easy_init()))
        return gw_scope_no_memory(scope);
    http->answer = gw_object_retain(gw_gathered_create(scope, LONGEST_ANSWER));
    if ((http->aws = aws)) {
        /* Before version 8, libcurl neither adds this nor hashes a body. */
        add_header(scope, http, "x-amz-content-sha256: UNSIGNED-PAYLOAD");
        add_header(scope, http, "Content-Type: application/octet-stream");
    }
    if (aws && *aws->token)
        add_header(scope, http, gw_scope_print(scope, "x-amz-security-token: %s", aws->token));
    return gw_ok(scope) ? http : NULL;
}

static long status_of(const gw_http *http)
{
    long status = 0;
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_header(char *line, size_t item_size, size_t count, void *state)
{
    gw_http *http = state;
    size_t length = item_size * count;
    size_t start = strlen("etag:");
    if (length > start && strncasecmp(line, "etag:", start) == 0) {
        while (start < length && line[start] == ' ')
            start++;
        snprintf(http->etag, sizeof http->etag, "%.*s", (int)(length - start), line + start);
        http->etag[strcspn(http->etag, "\r\n")] = '\0';
    }
    return length;
}

static void begin_download(exchange *self)
{
    const gw_http *http = self->http;
    curl_off_t length = -1;
    if (self->received && (status_of(http) != 206 || strcmp(http->etag, self->first_etag) != 0))
        gw_fail(self->scope, GW_ERR_IO,
                "the download broke off, and the file has changed or its server cannot go on");
    gw_text_copy(self->first_etag, sizeof self->first_etag, http->etag);
    curl_easy_getinfo(http->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    if (self->request->sink.expected && length >= 0)
        *self->request->sink.expected = self->received + (uint64_t)length;
}

static size_t on_bytes(char *bytes, size_t item_size, size_t count, void *state)
{
    exchange *self = state;
    gw_sink sink = self->request->sink;
    if (!sink.write || status_of(self->http) >= 300) {
        sink = gw_gathering_sink(self->http->answer);
    } else {
        if (self->received == self->resumed_at)
            begin_download(self);
        self->received += item_size * count;
    }
    gw_sink_write(self->scope, sink, bytes, item_size * count);
    return gw_ok(self->scope) ? item_size * count : 0;
}

static void set_limits(CURL *curl, gw_time deadline)
{
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
#else
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS, CURLPROTO_HTTP | CURLPROTO_HTTPS);
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS, CURLPROTO_HTTP | CURLPROTO_HTTPS);
#endif
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, MOST_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
    if (deadline != GW_NEVER) /* to libcurl, 0 would mean no limit */
        curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, 1 + (long)gw_milliseconds_until(deadline));
}

static void set_trust(gw_scope *scope, const gw_http *http)
{
    const gw_aws *aws = http->aws;
    const char *bundle = aws && *aws->ca_bundle ? aws->ca_bundle : getenv("SSL_CERT_FILE");
    if (bundle && *bundle)
        curl_easy_setopt(http->curl, CURLOPT_CAINFO, bundle);
    curl_easy_setopt(http->curl, CURLOPT_FOLLOWLOCATION, aws ? 0L : 1L);
    if (!aws || !*aws->key_id)
        return;
    curl_easy_setopt(http->curl, CURLOPT_AWS_SIGV4,
                     gw_scope_print(scope, "aws:amz:%s:s3", aws->region));
    curl_easy_setopt(http->curl, CURLOPT_USERNAME, aws->key_id);
    curl_easy_setopt(http->curl, CURLOPT_PASSWORD, aws->secret);
}

static CURLcode attempt(exchange *self)
{
    gw_http *http = self->http;
    const gw_http_request *request = self->request;
    CURL *curl = http->curl;
    *self->detail = *http->etag = http->answer->bytes.items[http->answer->bytes.count = 0] = '\0';
    curl_easy_reset(curl);
    set_limits(curl, self->scope->deadline);
    set_trust(self->scope, http);
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, http->aws ? 1L : 0L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, http->headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "gradwire/" GW_VERSION);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, self);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, http);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, self->detail);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    if (request->body) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body);
    }
    if ((self->resumed_at = self->received))
        curl_easy_setopt(curl, CURLOPT_RANGE,
                         gw_scope_print(self->scope, "%" PRIu64 "-", self->received));
    CURLcode code = gw_ok(self->scope) ? curl_easy_perform(curl) : CURLE_OUT_OF_MEMORY;
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    return code;
}

static bool judge_transfer(const exchange *self, CURLcode code, gw_error *error)
{
    bool is_mistake = code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_URL_MALFORMAT;
    gw_error_set(error,
                 is_mistake                         ? GW_ERR_INVALID
                 : code == CURLE_OPERATION_TIMEDOUT ? GW_ERR_TIMEOUT
                                                    : GW_ERR_IO,
                 "%s", *self->detail ? self->detail : curl_easy_strerror(code));
    return !is_mistake && code != CURLE_PEER_FAILED_VERIFICATION &&
           code != CURLE_SSL_CACERT_BADFILE && code != CURLE_TOO_MANY_REDIRECTS;
}

/* Sets the error, if there is one, and returns whether that may pass. */
static bool judge(const exchange *self, CURLcode code, gw_error *error)
{
    const gw_http *http = self->http;
    if (code != CURLE_OK)
        return judge_transfer(self, code, error);
    long status = status_of(http);
    const char *answer = http->answer->bytes.items;
    /* S3 can fail after it has said 200. */
    const char *complaint = http->aws ? strstr(answer, "<Error>") : NULL;
    if (status < 300 && !complaint)
        return false;
    const char *reason = gw_xml_text(self->scope, complaint, "Code");
    bool is_absent = (status == 404 || status == 410) && strcmp(reason, "NoSuchBucket") != 0;
    gw_error_set(
        error, is_absent ? GW_ERR_NOT_FOUND : GW_ERR_IO, "the server answered %ld%s%s%s%s%s",
        status, complaint ? " " : "", reason, complaint ? ": " : "",
        gw_xml_text(self->scope, complaint, "Message"),
        status == 403 && http->aws && !*http->aws->key_id ? " (AWS_ACCESS_KEY_ID is not set)" : "");
    return status < 300 || status == 408 || status == 429 || status >= 500 ||
           strcmp(reason, "RequestTimeout") == 0;
}

/* Twice as long each time, and not in step with other nodes. False if the deadline would come. */
static bool pause_after(const gw_scope *scope, int64_t failures)
{
    uint32_t half = (uint32_t)FIRST_PAUSE_MS / 2 << gw_smaller((size_t)failures, MOST_DOUBLINGS);
    gw_time until = gw_deadline_after(half / 2 + randombytes_uniform(half));
    struct timespec wake = gw_timespec(until);
    while (until < scope->deadline && gw_now() < until)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
    return until < scope->deadline;
}

gw_http_answer gw_http_send(gw_scope *scope, gw_http *http, const gw_http_request *request)
{
    exchange self = {.scope = scope, .http = http, .request = request};
    for (int64_t failures = 1; gw_ok(scope); failures++) {
        gw_error error = {0};
        bool may_pass = judge(&self, attempt(&self), &error);
        if (error.status == GW_OK && gw_ok(scope))
            return (gw_http_answer){http->answer->bytes.items, http->etag};
        failures = self.received > self.resumed_at ? 1 : failures;
        if (may_pass && gw_ok(scope) && (!self.received || *self.first_etag) &&
            failures < (http->aws ? http->aws->attempts : WEB_ATTEMPTS) &&
            pause_after(scope, failures))
            continue;
        if (failures > 1)
            gw_error_locate(&error, "after %" PRId64 " tries", failures);
        gw_scope_fail_with(scope, &error);
    }
    return (gw_http_answer){"", ""};
}

const char *gw_url_escape(gw_scope *scope, const char *text, const char *kept)
{
    char *escaped = gw_scope_allocate(scope, strlen(text) + 1, sizeof "%XX");
    for (char *at = escaped; at && *text; text++) {
        unsigned char byte = (unsigned char)*text;
        bool is_plain = (byte >= '0' && byte <= '9') ||
                        ((byte | 32) >= 'a' && (byte | 32) <= 'z') || strchr("-._~", byte) ||
                        strchr(kept, byte);
        at += snprintf(at, sizeof "%XX", is_plain ? "%c" : "%%%02X", byte);
    }
    return escaped ? escaped : "";
}

const char *gw_url_path(gw_scope *scope, const char *url)
{
    const char *path = strchr(strstr(url, "://") + strlen("://"), '/');
    char *decoded = path ? curl_easy_unescape(NULL, path, 0, NULL) : NULL;
    if (!decoded)
        gw_fail(scope, GW_ERR_INVALID, "it has no path");
    const char *copy = gw_scope_print(scope, "%s", decoded ? decoded : "");
    curl_free(decoded);
    return copy;
}

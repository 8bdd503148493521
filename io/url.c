#include "io/url.h"

#include <curl/curl.h>
#include <pthread.h>
#include <string.h>

static const long CONNECT_SECONDS = 15;
static const long STALL_SECONDS = 30;
static const long MOST_REDIRECTS = 8;

typedef struct download {
    gw_scope *scope;
    gw_sink sink;
} download;

bool gw_is_url(const char *text)
{
    size_t scheme = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789");
    return scheme && strncmp(text + scheme, "://", 3) == 0;
}

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static size_t on_bytes(char *bytes, size_t item_size, size_t count, void *state)
{
    download *to = state;
    to->sink.write(to->scope, to->sink.state, (unsigned char *)bytes, item_size * count);
    return gw_ok(to->scope) ? item_size * count : 0;
}

static void allow_only_web_and_files(CURL *curl)
{
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https,file");
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
#else
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS, CURLPROTO_HTTP | CURLPROTO_HTTPS | CURLPROTO_FILE);
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS, CURLPROTO_HTTP | CURLPROTO_HTTPS);
#endif
}

static gw_status classify(CURL *curl, CURLcode code)
{
    long answer = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &answer);
    if (answer == 404 || answer == 410 || code == CURLE_FILE_COULDNT_READ_FILE)
        return GW_ERR_NOT_FOUND;
    if (code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_URL_MALFORMAT)
        return GW_ERR_INVALID;
    return code == CURLE_OPERATION_TIMEDOUT ? GW_ERR_TIMEOUT : GW_ERR_IO;
}

void gw_url_read(gw_scope *scope, const char *url, gw_sink sink)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    CURL *curl = curl_easy_init();
    if (!curl) {
        gw_scope_no_memory(scope);
        return;
    }
    char detail[CURL_ERROR_SIZE] = "";
    download to = {scope, sink};
    allow_only_web_and_files(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "gradwire/" GW_VERSION);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &to);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, MOST_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
    if (scope->deadline != GW_NEVER) /* to libcurl, 0 would mean no limit */
        curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                         1 + (long)gw_milliseconds_until(scope->deadline));

    CURLcode code = curl_easy_perform(curl);
    if (code != CURLE_OK)
        gw_fail(scope, classify(curl, code), "%s", *detail ? detail : curl_easy_strerror(code));
    curl_easy_cleanup(curl);
}

#include "io/storage/etcd.h"

#include "base/text.h"
#include "io/formats/json.h"
#include "io/storage/http.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <sodium.h>

#define PLAIN "etcd://"
#define SECURE "etcd+https://"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

enum { MOST_ENDPOINTS = 16, LONGEST_JOB_NAME = 63, LONGEST_ANSWER = 256 << 20 };
enum { CONNECT_MS = 1000, FIRST_TIMEOUT_MS = 1500, MOST_DOUBLINGS = 4 };

struct gw_etcd {
    gw_object object;
    gw_scope texts; /* has those that follow */
    const char *scheme, *prefix;
    const char *endpoints[MOST_ENDPOINTS];
    const char *authority, *certificate, *private_key, *user, *password; /* NULL if not given */
    size_t count, current;
    unsigned doublings; /* of the time that an answer may take */
    CURL *curl;
    struct curl_slist *token; /* as a header */
};

bool gw_is_etcd_uri(const char *text)
{
    return strncmp(text, PLAIN, strlen(PLAIN)) == 0 || strncmp(text, SECURE, strlen(SECURE)) == 0;
}

static void destroy(void *self)
{
    gw_etcd *etcd = self;
    curl_easy_cleanup(etcd->curl);
    curl_slist_free_all(etcd->token);
    gw_scope_clear(&etcd->texts);
}

static const char *variable(gw_scope *texts, const char *name)
{
    const char *value = getenv(name);
    return value && *value ? gw_scope_print(texts, "%s", value) : NULL;
}

static void read_credentials(gw_etcd *etcd)
{
    gw_scope *texts = &etcd->texts;
    etcd->authority = variable(texts, "ETCDCTL_CACERT");
    etcd->certificate = variable(texts, "ETCDCTL_CERT");
    etcd->private_key = variable(texts, "ETCDCTL_KEY");
    etcd->user = variable(texts, "ETCDCTL_USER");
    etcd->password = variable(texts, "ETCDCTL_PASSWORD");
    const char *colon = etcd->user && !etcd->password ? strchr(etcd->user, ':') : NULL;
    if (colon) {
        etcd->password = colon + 1;
        etcd->user = gw_scope_print(texts, "%.*s", (int)(colon - etcd->user), etcd->user);
    }
    if (etcd->user && !etcd->password)
        gw_fail(texts, GW_ERR_INVALID, "ETCDCTL_USER needs :PASSWORD, or ETCDCTL_PASSWORD");
}

static bool is_endpoint(const char *text)
{
    const char *colon = strrchr(text, ':');
    return colon && colon > text && !text[strspn(text, NAME_CHARACTERS ":[]")] &&
           gw_text_to_int(colon + 1, 1, UINT16_MAX, &(int64_t){0});
}

static void read_uri(gw_etcd *etcd, const char *uri)
{
    gw_scope *texts = &etcd->texts;
    etcd->scheme = strncmp(uri, SECURE, strlen(SECURE)) == 0 ? "https" : "http";
    const char *rest = strstr(uri, "://") + strlen("://");
    if (strchr(rest, '@'))
        gw_fail(texts, GW_ERR_INVALID, "give etcd's user in ETCDCTL_USER, not in its address");
    do {
        int length = (int)strcspn(rest, ",/");
        const char *endpoint = gw_scope_print(texts, "%.*s", length, rest);
        if (etcd->count == MOST_ENDPOINTS)
            gw_fail(texts, GW_ERR_LIMIT, "etcd can have at most %d endpoints", MOST_ENDPOINTS);
        else if (!is_endpoint(endpoint))
            gw_fail(texts, GW_ERR_INVALID, "etcd's endpoint '%s' is not HOST:PORT", endpoint);
        else
            etcd->endpoints[etcd->count++] = endpoint;
        rest += length;
    } while (*rest && *rest++ == ',' && gw_ok(texts));
    if (rest[strspn(rest, NAME_CHARACTERS)] || strlen(rest) > LONGEST_JOB_NAME)
        gw_fail(texts, GW_ERR_INVALID,
                "a job's name in etcd has up to %d letters, digits and \"_.-\", unlike '%s'",
                LONGEST_JOB_NAME, rest);
    etcd->prefix = gw_scope_print(texts, "/gradwire/%s/", *rest ? rest : "default");
}

gw_etcd *gw_etcd_open(gw_scope *scope, const char *uri)
{
    if (!gw_is_etcd_uri(uri))
        gw_fail(scope, GW_ERR_INVALID, "a store's address starts with " PLAIN " or " SECURE);
    gw_etcd *etcd = gw_scope_create(scope, sizeof *etcd, destroy);
    if (!etcd)
        return NULL;
    gw_scope_init(&etcd->texts, NULL, NULL);
    read_uri(etcd, uri);
    read_credentials(etcd);
    gw_start_curl();
    if (!gw_ok(&etcd->texts))
        return gw_scope_fail_with(scope, &etcd->texts.error);
    return (etcd->curl = curl_easy_init()) ? etcd : gw_scope_no_memory(scope);
}

const char *gw_etcd_endpoint(const gw_etcd *etcd)
{
    return etcd->endpoints[0];
}

typedef struct download {
    gw_scope *scope;
    gw_gathered *answer;
} download;

static size_t on_bytes(char *bytes, size_t item_size, size_t count, void *state)
{
    const download *self = state;
    gw_sink_write(self->scope, gw_gathering_sink(self->answer), bytes, item_size * count);
    return gw_ok(self->scope) ? item_size * count : 0;
}

static void judge_transfer(gw_scope *scope, CURLcode code, const char *detail)
{
    bool is_mistrust = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CERTPROBLEM ||
                       code == CURLE_SSL_CACERT_BADFILE || strstr(detail, "certificate");
    gw_fail(scope,
            is_mistrust                        ? GW_ERR_DENIED
            : code == CURLE_OPERATION_TIMEDOUT ? GW_ERR_TIMEOUT
                                               : GW_ERR_IO,
            "%s%s", *detail ? detail : curl_easy_strerror(code),
            is_mistrust ? "; see ETCDCTL_CACERT, ETCDCTL_CERT and ETCDCTL_KEY" : "");
}

static gw_value *judge_answer(gw_scope *scope, long status, const gw_gathered *answer)
{
    gw_scope reading;
    gw_scope_init_child(&reading, scope);
    gw_value *body =
        gw_json_read(&reading, answer->bytes.count ? answer->bytes.items : "", answer->bytes.count);
    bool is_etcds = gw_kind_of(body) == GW_MAP;
    const gw_value *message = gw_get_if_there(body, "message");
    const char *why = gw_kind_of(message) == GW_STRING ? gw_as_string(&reading, message) : "";
    if (reading.error.status != GW_ERR_NO_MEMORY && (!is_etcds || status != 200)) {
        reading.error.status = GW_OK;
        bool may_pass = status >= 500 || status == 408 || status == 429;
        if (is_etcds)
            gw_fail(&reading, may_pass ? GW_ERR_IO : GW_ERR_DENIED, "%s%s", why,
                    strstr(why, "user name is empty") ? "; see ETCDCTL_USER" : "");
        else
            gw_fail(&reading, may_pass ? GW_ERR_IO : GW_ERR_PROTOCOL,
                    "it answers %ld, and not as etcd 3.4 or later would: %.120s", status,
                    answer->bytes.count ? answer->bytes.items : "");
    }
    return gw_scope_leave_child(&reading, scope, body);
}

static gw_value *post(gw_scope *scope, gw_etcd *etcd, const char *path, const char *body)
{
    CURL *curl = etcd->curl;
    char detail[CURL_ERROR_SIZE] = "";
    download self = {scope, gw_gathered_create(scope, LONGEST_ANSWER)};
    const char *url =
        gw_scope_print(scope, "%s://%s/v3/%s", etcd->scheme, etcd->endpoints[etcd->current], path);
    if (!gw_ok(scope))
        return NULL;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, etcd->token);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)FIRST_TIMEOUT_MS << etcd->doublings);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &self);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_SSLCERT, etcd->certificate);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, etcd->private_key);
    if (etcd->authority)
        curl_easy_setopt(curl, CURLOPT_CAINFO, etcd->authority);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    /* Only one that has begun to answer is worth more time. */
    if (code == CURLE_OPERATION_TIMEDOUT && status && etcd->doublings < MOST_DOUBLINGS)
        etcd->doublings++;
    if (code != CURLE_OK)
        judge_transfer(scope, code, detail);
    return gw_ok(scope) ? judge_answer(scope, status, self.answer) : NULL;
}

static void log_in(gw_scope *scope, gw_etcd *etcd)
{
    curl_slist_free_all(etcd->token);
    etcd->token = NULL;
    gw_row fields = {.scope = scope};
    gw_row_put(&fields, "name", gw_string(scope, etcd->user));
    gw_row_put(&fields, "password", gw_string(scope, etcd->password));
    const char *body = gw_json_write(scope, gw_map(scope, gw_row_args(&fields)), false);
    const char *token =
        gw_as_string(scope, gw_get(scope, post(scope, etcd, "auth/authenticate", body), "token"));
    const char *header = gw_scope_print(scope, "Authorization: %s", token);
    if (gw_ok(scope) && !(etcd->token = curl_slist_append(NULL, header)))
        gw_scope_no_memory(scope);
}

/* A token runs out, and each member may have its own. */
static gw_value *post_as_user(gw_scope *scope, gw_etcd *etcd, const char *path, const char *body)
{
    gw_value *answer = !etcd->user || etcd->token ? post(scope, etcd, path, body) : NULL;
    if (answer || !etcd->user || (!gw_ok(scope) && scope->error.status != GW_ERR_DENIED))
        return answer;
    scope->error.status = GW_OK;
    log_in(scope, etcd);
    return post(scope, etcd, path, body);
}

static gw_value *ask(gw_scope *scope, gw_etcd *etcd, const char *path, const char *body)
{
    for (size_t tries = 1; gw_ok(scope); tries++) {
        gw_scope one;
        gw_scope_init_child(&one, scope);
        gw_value *answer = post_as_user(&one, etcd, path, body);
        gw_error_locate(&one.error, "etcd at %s", etcd->endpoints[etcd->current]);
        if (one.error.status == GW_ERR_TIMEOUT)
            one.error.status = GW_ERR_IO;
        if (!answer)
            etcd->current = (etcd->current + 1) % etcd->count;
        if (one.error.status != GW_ERR_IO || tries == etcd->count)
            return gw_scope_leave_child(&one, scope, answer);
        gw_scope_clear(&one);
    }
    return NULL;
}

static const char *encoded(gw_scope *scope, const char *text)
{
    size_t size = sodium_base64_encoded_len(strlen(text), sodium_base64_VARIANT_ORIGINAL);
    char *digits = gw_scope_allocate(scope, size, 1);
    return digits ? sodium_bin2base64(digits, size, (const unsigned char *)text, strlen(text),
                                      sodium_base64_VARIANT_ORIGINAL)
                  : "";
}

/* etcd leaves out what is empty or 0, and gives 64-bit numbers as text. */
static const char *text_in(gw_scope *scope, const gw_value *map, const char *key)
{
    const gw_value *text = gw_get_if_there(map, key);
    return text ? gw_as_string(scope, text) : "";
}

static int64_t number_in(gw_scope *scope, const gw_value *map, const char *key)
{
    int64_t number = 0;
    const char *digits = text_in(scope, map, key);
    if (*digits && !gw_text_to_int(digits, INT64_MIN, INT64_MAX, &number))
        gw_fail(scope, GW_ERR_PROTOCOL, "etcd's %s is no number", key);
    return number;
}

static const char *decoded_in(gw_scope *scope, const gw_value *map, const char *key)
{
    const char *digits = text_in(scope, map, key);
    unsigned char *text = gw_scope_allocate(scope, strlen(digits) + 1, 1);
    if (text && sodium_base642bin(text, strlen(digits), digits, strlen(digits), NULL, NULL, NULL,
                                  sodium_base64_VARIANT_ORIGINAL) != 0)
        gw_fail(scope, GW_ERR_PROTOCOL, "etcd's %s is not in base 64", key);
    return gw_ok(scope) ? (char *)text : "";
}

/* As the fields of a request. */
static const char *range_of(gw_scope *scope, const gw_etcd *etcd, const char *key, bool is_prefix)
{
    const char *start = gw_scope_print(scope, "%s%s", etcd->prefix, key);
    const char *first = gw_scope_print(scope, "\"key\":\"%s\"", encoded(scope, start));
    if (!is_prefix || !gw_ok(scope))
        return first;
    int most = (int)strlen(start) - 1;
    const char *end = gw_scope_print(scope, "%.*s%c", most, start, start[most] + 1);
    return gw_scope_print(scope, "%s,\"range_end\":\"%s\"", first, encoded(scope, end));
}

static gw_etcd_entries entries_in(gw_scope *scope, const gw_etcd *etcd, const gw_value *range)
{
    gw_args pairs = gw_get_if_there(range, "kvs") ? gw_list_in(scope, range, "kvs") : GW_NO_ARGS;
    gw_etcd_entry *entries = gw_scope_allocate(scope, pairs.count + 1, sizeof *entries);
    for (size_t i = 0; entries && i < pairs.count; i++) {
        const char *key = decoded_in(scope, pairs.items[i], "key");
        entries[i] = (gw_etcd_entry){key + gw_smaller(strlen(key), strlen(etcd->prefix)),
                                     decoded_in(scope, pairs.items[i], "value"),
                                     number_in(scope, pairs.items[i], "mod_revision")};
    }
    return (gw_etcd_entries){gw_ok(scope) ? pairs.count : 0, entries};
}

gw_etcd_entries gw_etcd_list(gw_scope *scope, gw_etcd *etcd, const char *prefix)
{
    const char *body = gw_scope_print(scope, "{%s}", range_of(scope, etcd, prefix, true));
    return entries_in(scope, etcd, ask(scope, etcd, "kv/range", body));
}

static const char *operation_for(gw_scope *scope, const gw_etcd *etcd, const gw_etcd_change *change)
{
    const char *range = range_of(scope, etcd, change->key, change->is_prefix);
    if (!change->value)
        return gw_scope_print(scope, "{\"request_delete_range\":{%s}}", range);
    return gw_scope_print(scope,
                          "{\"request_put\":{%s,\"value\":\"%s\",\"lease\":\"%" PRId64 "\"}}",
                          range, encoded(scope, change->value), change->lease);
}

gw_etcd_entry gw_etcd_swap(gw_scope *scope, gw_etcd *etcd, const char *key, int64_t revision,
                           const gw_etcd_change *changes, size_t count)
{
    const char *guard = range_of(scope, etcd, key, false);
    const char *look = gw_scope_print(scope, "{\"request_range\":{%s}}", guard);
    const char *operations = look;
    for (size_t i = count; i-- > 0;)
        operations =
            gw_scope_print(scope, "%s,%s", operation_for(scope, etcd, &changes[i]), operations);
    const char *body =
        gw_scope_print(scope,
                       "{\"compare\":[{%s,\"target\":\"MOD\",\"mod_revision\":\"%" PRId64
                       "\"}],\"success\":[%s],\"failure\":[%s]}",
                       guard, revision, operations, look);
    gw_args results = gw_list_in(scope, ask(scope, etcd, "kv/txn", body), "responses");
    gw_etcd_entries found = entries_in(
        scope, etcd, gw_get(scope, gw_arg(scope, results, results.count - 1), "response_range"));
    return found.count && found.items ? found.items[0] : (gw_etcd_entry){"", "", 0};
}

int64_t gw_etcd_grant_lease(gw_scope *scope, gw_etcd *etcd, int64_t seconds)
{
    const char *body = gw_scope_print(scope, "{\"TTL\":\"%" PRId64 "\"}", seconds);
    return number_in(scope, ask(scope, etcd, "lease/grant", body), "ID");
}

static gw_value *ask_about(gw_scope *scope, gw_etcd *etcd, const char *path, int64_t lease)
{
    return ask(scope, etcd, path, gw_scope_print(scope, "{\"ID\":\"%" PRId64 "\"}", lease));
}

bool gw_etcd_renew_lease(gw_scope *scope, gw_etcd *etcd, int64_t lease)
{
    const gw_value *answer = ask_about(scope, etcd, "lease/keepalive", lease);
    return number_in(scope, gw_get(scope, answer, "result"), "TTL") > 0;
}

void gw_etcd_end_lease(gw_scope *scope, gw_etcd *etcd, int64_t lease)
{
    ask_about(scope, etcd, "lease/revoke", lease);
}

/* /metrics and /health over HTTP. */
#include "client/monitor/metrics.h"
#include "proto/store/membership.h"

#include <errno.h>
#include <gradwire/monitor.h>
#include <microhttpd.h>
#include <signal.h>
#include <unistd.h>

enum { MOST_CONNECTIONS = 32, IDLE_SECONDS = 10, BACKLOG = 64 };

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *text)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Allow", "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result respond_with_metrics(struct MHD_Connection *connection, gw_node *node)
{
    gw_scope scope;
    gw_scope_init_unseen(&scope, node);
    const char *text = gw_metrics_as_text(
        &scope, gw_metrics_of(&scope, gw_take_survey(&scope, gw_node_is_head(node))));
    enum MHD_Result result =
        gw_ok(&scope) ? respond(connection, MHD_HTTP_OK, text)
                      : respond(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, scope.error.text);
    gw_scope_clear(&scope);
    return result;
}

static enum MHD_Result on_request(void *node, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **state)
{
    (void)version, (void)upload, (void)upload_size, (void)state;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "This is read-only.\n");
    if (strcmp(path, "/metrics") == 0)
        return respond_with_metrics(connection, node);
    if (strcmp(path, "/health") != 0 && strcmp(path, "/healthz") != 0)
        return respond(connection, MHD_HTTP_NOT_FOUND, "There are /metrics and /health.\n");
    return *gw_node_name(node) && !gw_job_has_ended(node)
               ? respond(connection, MHD_HTTP_OK, "ok\n")
               : respond(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "The node is not in a job.\n");
}

/* Puts the port that it got in the address. -1, with an errno, on failure. */
static int listen_on(gw_address *address)
{
    int listener = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    socklen_t length = gw_address_length(address);
    if (listener < 0 ||
        (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
         bind(listener, &address->any, length) == 0 && listen(listener, BACKLOG) == 0 &&
         getsockname(listener, &address->any, &length) == 0))
        return listener;
    int reason = errno;
    close(listener);
    errno = reason;
    return -1;
}

/* A thread for each connection, so that a scrape that waits for a node holds up no health check.
 * They take none of the program's signals. */
static struct MHD_Daemon *start_daemon(gw_node *node, int listener)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    struct MHD_Daemon *daemon =
        MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC,
                         0, NULL, NULL, on_request, node, MHD_OPTION_LISTEN_SOCKET, listener,
                         MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
                         MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return daemon;
}

static void stop_daemon(gw_scope *scope, void *daemon)
{
    (void)scope;
    MHD_stop_daemon(daemon);
}

const char *gw_serve_metrics(gw_scope *scope, const char *address)
{
    if (!address)
        gw_fail(scope, GW_ERR_INVALID, "the address for metrics is NULL");
    if (!gw_node_of(scope) || !address)
        return "";
    gw_address bound;
    int listener = gw_address_parse_own(address, &bound, &scope->error) ? listen_on(&bound) : -1;
    if (listener < 0)
        gw_fail(scope, errno == EADDRINUSE ? GW_ERR_EXISTS : GW_ERR_IO, "%s", strerror(errno));
    struct MHD_Daemon *daemon = listener < 0 ? NULL : start_daemon(scope->node, listener);
    if (!daemon)
        gw_fail(scope, GW_ERR_IO, "the HTTP server does not start");
    else if (!gw_scope_at_end(scope, stop_daemon, daemon))
        MHD_stop_daemon(daemon);
    gw_error_locate(&scope->error, "cannot serve metrics on %s", address);
    return gw_ok(scope) ? gw_scope_print(scope, "%s", gw_address_format(&bound).text) : "";
}

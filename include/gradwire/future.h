/* A future is a result or an error that may be yet to come. It finishes exactly once.
 *
 * It belongs to the scope that made it. When that scope ends it waits for the future, or cancels it
 * if the scope has failed. A future's error enters a scope only when it is waited on there. */
#ifndef GRADWIRE_FUTURE_H
#define GRADWIRE_FUTURE_H

#include <gradwire/value.h>

/* A borrowed row of futures, all of one node. */
typedef struct gw_futures {
    size_t count;
    gw_future *const *items;
} gw_futures;

#define GW_FUTURES(...)                                                                            \
    ((gw_futures){sizeof((gw_future *[]){__VA_ARGS__}) / sizeof(gw_future *),                      \
                  (gw_future *[]){__VA_ARGS__}})

/* Waits for the result. Any scope can wait, any number of times. */
GW_API gw_value *gw_wait(gw_scope *scope, gw_future *future);
/* Waits until all have finished, and gives a list of their results, or the first one's error. */
GW_API gw_value *gw_wait_all(gw_scope *scope, gw_futures futures);
/* Waits until one has finished, well or badly, and gives the lowest index of any that has. */
GW_API size_t gw_wait_any(gw_scope *scope, gw_futures futures);
/* Whether gw_wait would return at once. */
GW_API bool gw_future_done(gw_future *future);

/* Fails the future with GW_ERR_CANCELLED, unless it has finished. A function that has not started
 * then never does, and one that has sees gw_cancelled. A continuation's future finishes when the
 * continuation returns. Accepts NULL. */
GW_API void gw_cancel(gw_future *future);

/* Runs in a scope of its own, with the deadline and the autograd context of gw_then's. It reads
 * `done` with gw_wait, returns a result (NULL counts as nil), and fails by failing the scope.
 * Threads: it runs on one of the node's threads, and may make calls and wait. */
typedef gw_value *gw_continuation(gw_scope *scope, gw_future *done, void *data);

/* A future for what `next` makes of this one. Unless this returns NULL, `next` runs exactly once,
 * and before that future finishes, so `data` need last no longer than the scope. If it is
 * cancelled or the deadline passes first, it runs in a scope that has failed. */
GW_API gw_future *gw_then(gw_scope *scope, gw_future *future, gw_continuation *next, void *data);

/* A future for what gw_wait_all would give. */
GW_API gw_future *gw_when_all(gw_scope *scope, gw_futures futures);

/* For `return gw_defer(scope, future)` in a function or a continuation, with the scope that it was
 * given: its outcome is then the future's. The scope lives on until then, but holds no thread. */
GW_API gw_value *gw_defer(gw_scope *scope, gw_future *future);

/* A future that the program completes. If its scope ends first, and nobody keeps it, it fails. */
GW_API gw_future *gw_promise(gw_scope *scope);
/* Errors: GW_ERR_EXISTS if it has finished already, which changes nothing. */
GW_API gw_status gw_complete(gw_future *promise, gw_value *result);
GW_API gw_status gw_complete_with_error(gw_future *promise, gw_status status, const char *format,
                                        ...) GW_PRINTF(3, 4);

/* Makes a future outlive its scope, which then neither waits for it nor cancels it. The last
 * release cancels it if it has not finished. Both accept NULL. */
GW_API gw_future *gw_future_keep(gw_future *future);
GW_API void gw_future_release(gw_future *future);

#endif

/* The version, the opaque handles, and the rules that every header shares.
 *
 * Ownership: arguments are borrowed. What a function returns belongs to the scope that it was
 * given, unless its comment says otherwise.
 * Threads: a scope is for one thread at a time. Nodes, values and futures are for any number.
 * Errors: a function that takes a scope records its failure there and returns NULL or zero. Once a
 * scope has failed, such functions do nothing. Nothing exits or aborts. */
#ifndef GRADWIRE_COMMON_H
#define GRADWIRE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GW_VERSION "0.1.0"

#ifdef __cplusplus
#define GW_API extern "C" __attribute__((visibility("default")))
#else
#define GW_API extern __attribute__((visibility("default")))
/* The GW_..._OPTIONS macros list the defaults and then your fields, which override them on purpose.
 * GCC cannot silence that warning for a single expression. */
#pragma GCC diagnostic ignored "-Woverride-init"
#endif

#define GW_PRINTF(text, first) __attribute__((format(printf, text, first)))

typedef struct gw_node gw_node;
typedef struct gw_scope gw_scope;
typedef struct gw_value gw_value;
typedef struct gw_future gw_future;

/* The version of the library that is running, which may be later than GW_VERSION. */
GW_API const char *gw_version(void);

#endif

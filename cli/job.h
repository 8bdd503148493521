/* A job on this host. The launcher is itself the job's first node: it keeps the store, so that no
 * port need be guessed, and it writes the trace, so that a server's death does not lose it. */
#pragma once

#include "cli/keeper.h"
#include "cli/watching.h"
#include "proto/rpc/settings.h"

enum { GW_MOST_PROCESSES = 1024 }; /* of each role */

typedef struct gw_job {
    int64_t servers, workers;
    int64_t replicas, max_restarts;
    char **program;           /* the workers' */
    bool has_custom_servers;  /* the servers run the program too */
    bool first_worker_speaks; /* its standard output has no prefix */
    bool encrypts;
    const char *device, *server_device; /* NULL for the environment's, and for the same */
    const char *listen; /* the launcher's HOST:PORT; NULL takes a free port on loopback */
    gw_watching watching;
    gw_keeping keeping;
} gw_job;

#define GW_LISTEN_FLAG(job)                                                                        \
    {                                                                                              \
        "listen", "HOST:PORT", "where tools such as `gradwire status` find the job",               \
            .text = &(job).listen                                                                  \
    }

#define GW_REPLICAS_FLAG(place)                                                                    \
    {                                                                                              \
        "replicas", "N", "keep N copies of the parameters, and move them as servers come and go",  \
            .number = (place), .low = 1, .high = GW_MOST_REPLICAS                                  \
    }

#define GW_DEVICE_FLAGS(job)                                                                       \
    GW_DEVICE_FLAG(&(job).device),                                                                 \
    {                                                                                              \
        "server-device", "DEVICE", "the servers', if it is another", .text = &(job).server_device  \
    }

#define GW_RESTARTS_FLAG(job)                                                                      \
    {                                                                                              \
        "max-restarts", "N", "start a server or worker that fails again, up to N times in all",    \
            .number = &(job).max_restarts, .high = 1000000                                         \
    }

/* Returns the first failure's status, or 128 plus its signal. */
int gw_job_run(const char *command, gw_job *job);

/* Puts a new key in the environment if there is none and no file can be made for one, as in a
 * container with no home. A job on one host can do without the file. */
void gw_ensure_key(void);

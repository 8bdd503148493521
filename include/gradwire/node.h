/* A node is one member of a job. Every node can call and be called, and a process can hold several.
 * Create one, register its functions, then join.
 *
 * Threads: all of these are safe from any thread, but none after gw_node_close.
 * Errors: they return a status that gw_last_error describes. Given the NULL of a failed
 * gw_node_create they return that failure, so one check at the end of the set-up is enough. */
#ifndef GRADWIRE_NODE_H
#define GRADWIRE_NODE_H

#include <gradwire/value.h>

#define GW_MAX_NODE_NAME 63

typedef enum gw_role {
    GW_ROLE_WORKER = 0,
    GW_ROLE_SERVER = 1, /* keeps the parameters that are not placed by name */
    GW_ROLE_TOOL = 2    /* counted as neither, like the launcher */
} gw_role;

/* When `join` and `listen` are both NULL and GRADWIRE_JOIN is set, as it is under `gradwire run`,
 * or srun, mpirun, torchrun or Kubernetes started the process (see docs/cluster.md), the
 * environment gives the node its place: its addresses, role, rank and the two counts. It also gives
 * most fields from `silence_ms` on, where they are left as they are (see docs/running.md). */
typedef struct gw_node_options {
    size_t size;
    const char *join; /* HOST:PORT of any member, or a `store`; NULL starts a new job */
    /* etcd://HOST:PORT[,HOST:PORT...][/JOB]. Without `join` the job is found there, or a server
     * starts it. A server that has this can take the first node's place; see docs/failover.md. */
    const char *store;
    /* HOST:PORT, or "none" to only dial out. NULL takes a free port on the way to `join`, or on
     * loopback. */
    const char *listen;
    const char *advertise; /* where others should dial, if not there; port 0 is the one bound */
    const char *name; /* letters, digits and "_.-"; NULL gives "worker0", "server1" and so on */
    const char *key;  /* NULL reads GRADWIRE_KEY, GRADWIRE_KEY_FILE or the user's key file */
    /* On the job's first node: write a trace of the whole job here. The rest are as in trace.h. */
    const char *trace_file;
    int64_t trace_every;
    bool trace_details;
    gw_role role;
    int rank;              /* among the nodes of its role; -1 takes the lowest that is free */
    int servers;           /* how many the job has, or 0 if they come and go */
    int workers;           /* likewise */
    int functions_at_once; /* at least so many may run, up to 512; see docs/programming.md */
    int64_t timeout_ms; /* for joining, and for each call in a scope with no deadline of its own */
    int64_t silence_ms; /* the first node declares a member dead, or a member it, after this long */
    int64_t budget_bytes; /* for the requests that wait or run here; past it, callers wait */
    /* For the weights, rows and optimizer state that this node keeps; past it, new ones are
     * refused. 0 is three quarters of the machine's memory, or of its cgroup's limit. */
    int64_t memory_bytes;
    /* On how many servers each part of a parameter is kept, up to 7. With 1 or more, parts also
     * move when servers come and go. The first node's holds for the job; see docs/failover.md. */
    int replicas;
    const char *faults;      /* packets to drop, delay or repeat, for testing */
    const char *tensorboard; /* a folder for the engine's curves and gw_record_scalar's */
    /* The registered functions share one lock, as an interpreter's do. Those that are short then
     * run in a row on one thread, and not on many that would wait for each other. */
    bool functions_take_turns;
    bool encrypt;     /* with CURVE; all of a job's nodes must, or none */
    bool check_leaks; /* makes gw_node_close fail if the program still holds references */
    /* Where it keeps dense parameters, and its scopes' and functions' `.device`: see device.h. NULL
     * reads GRADWIRE_DEVICE, or else is the CPU. */
    const char *device;
} gw_node_options;

#define GW_NODE_OPTIONS(...)                                                                       \
    ((gw_node_options){.size = sizeof(gw_node_options),                                            \
                       .rank = -1,                                                                 \
                       .timeout_ms = 60000,                                                        \
                       .silence_ms = 10000,                                                        \
                       .budget_bytes = 64 << 20,                                                   \
                       __VA_ARGS__})

/* Reads the key, waits for any `store` to show the job, and binds the port. NULL options mean the
 * defaults. Returns NULL on failure. Ownership: the caller ends it with gw_node_close. */
GW_API gw_node *gw_node_create(const gw_node_options *options);

/* Enters the job and starts to serve. A worker then waits until `servers` servers and `workers`
 * workers have joined. The job's first node may start later than this one. */
GW_API gw_status gw_node_join(gw_node *node);

/* Blocks, while the node serves, until the job ends (GW_OK) or is lost. For a server's main. */
GW_API gw_status gw_node_wait(gw_node *node);

/* Lets running functions finish, leaves the job and frees the node. Its references are
 * released, and values that it owns are gone for other nodes. Closing the job's first node
 * ends the job unless another can take its place, so a worker that a cluster's launcher made the
 * first waits for the others. Scopes and values may outlive the node; their calls then fail.
 * Threads: not from one of the node's own functions.
 * Errors: a trace that could not be written, or with .check_leaks references still held. */
GW_API gw_status gw_node_close(gw_node *node);

/* Closes gracefully. The node goes on serving until every worker has called this or is gone, and
 * all the work in the job is done, one-way calls included. The timeout may be GW_TIMEOUT_NONE.
 * Errors: the node is closed whatever happens. A timeout names the workers that are missing. */
GW_API gw_status gw_node_shutdown(gw_node *node, int64_t timeout_ms);

GW_API gw_role gw_node_role(const gw_node *node);
/* The numeric HOST:PORT that the node listens on, or "". It lives as long as the node. */
GW_API const char *gw_node_address(const gw_node *node);
/* The name and the rank are known once the node has joined. */
GW_API const char *gw_node_name(const gw_node *node);
GW_API int gw_node_rank(const gw_node *node);
/* How many nodes of a role the job has: the fixed count, or else those that are in it now. */
GW_API int gw_node_count(gw_node *node, gw_role role);

#endif

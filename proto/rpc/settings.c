#include "proto/rpc/settings.h"

#include "base/heap.h"
#include "base/options.h"
#include "base/spin.h"
#include "base/text.h"
#include "io/storage/etcd.h"
#include "kernels/device.h"
#include "proto/rpc/environment.h"
#include "proto/rpc/placement.h"
#include "proto/rpc/pool.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SHORTEST_SILENCE_MS = 5 * GW_TICK_MS, LOOKUP_PAUSE_MS = 250 };
#define LARGEST_BUDGET (INT64_C(1) << 44)

const char *gw_role_name(gw_role role)
{
    static const char *const names[GW_ROLE_COUNT] = {
        [GW_ROLE_WORKER] = "worker", [GW_ROLE_SERVER] = "server", [GW_ROLE_TOOL] = "tool"};
    return names[role];
}

bool gw_check_node_name(const char *name, gw_error *error)
{
    const char *allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    if (!gw_text_check_name(name, GW_MAX_NODE_NAME, "node", error))
        return false;
    return !name[strspn(name, allowed)] ||
           gw_error_set(error, GW_ERR_INVALID,
                        "the node name '%s' may have only letters, digits and \"_.-\"", name);
}

static void read_count(const char *name, int64_t least, int *count, gw_error *error)
{
    int64_t number = *count;
    gw_read_number(name, least, GW_MOST_NODES, &number, error);
    *count = (int)number;
}

static void read_switch(const char *name, bool *is_on, gw_error *error)
{
    int64_t number = 0;
    gw_read_number(name, 0, 1, &number, error);
    *is_on |= number == 1;
}

/* What the program has set itself stays. */
static void read_preferences(gw_node_options *options, gw_error *error)
{
    const gw_node_options defaults = GW_NODE_OPTIONS();
    int64_t budget_mib = defaults.budget_bytes >> 20;
    gw_read_number("GRADWIRE_BUDGET_MIB", 1, LARGEST_BUDGET >> 20, &budget_mib, error);
    if (options->budget_bytes == defaults.budget_bytes)
        options->budget_bytes = budget_mib << 20;
    int64_t memory_mib = 0;
    gw_read_number("GRADWIRE_MEMORY_MIB", 1, INT64_MAX >> 20, &memory_mib, error);
    if (!options->memory_bytes)
        options->memory_bytes = memory_mib << 20;
    if (options->silence_ms == defaults.silence_ms)
        gw_read_number("GRADWIRE_SILENCE_MS", SHORTEST_SILENCE_MS, INT64_MAX, &options->silence_ms,
                       error);
    if (!options->faults)
        options->faults = gw_variable("GRADWIRE_FAULTS");
    if (!options->tensorboard)
        options->tensorboard = gw_variable("GRADWIRE_TENSORBOARD");
    if (!options->device && options->role != GW_ROLE_TOOL)
        options->device = gw_variable("GRADWIRE_DEVICE");
    int64_t replicas = 0;
    gw_read_number("GRADWIRE_REPLICAS", 1, GW_MOST_REPLICAS, &replicas, error);
    if (!options->replicas)
        options->replicas = (int)replicas;
    read_switch("GRADWIRE_ENCRYPT", &options->encrypt, error);
    read_switch("GRADWIRE_CHECK_LEAKS", &options->check_leaks, error);
}

static void read_environment(gw_node_options *options, gw_error *error)
{
    options->join = gw_variable("GRADWIRE_JOIN");
    options->listen = gw_variable("GRADWIRE_LISTEN");
    if (!options->advertise)
        options->advertise = gw_variable("GRADWIRE_ADVERTISE");
    read_count("GRADWIRE_RANK", 0, &options->rank, error);
    read_count("GRADWIRE_SERVERS", 0, &options->servers, error);
    read_count("GRADWIRE_WORKERS", 0, &options->workers, error);
    const char *role = gw_variable("GRADWIRE_ROLE");
    if (!role)
        return;
    for (options->role = 0; (int)options->role < GW_ROLE_COUNT; options->role++) {
        if (strcmp(role, gw_role_name(options->role)) == 0)
            return;
    }
    gw_error_set(error, GW_ERR_INVALID, "GRADWIRE_ROLE must be worker, server or tool, not '%s'",
                 role);
}

/* All that the launcher started are workers of the job that GRADWIRE_JOIN names. */
static void join_as_placed(gw_node_options *options, const gw_placement *placement)
{
    if (!placement->launcher || options->role != GW_ROLE_WORKER || options->rank != -1)
        return;
    options->rank = placement->index;
    options->workers = options->workers ? options->workers : placement->size;
}

/* They are a job of their own, and the first GRADWIRE_SERVERS of them are its servers. */
static void form_job_as_placed(gw_node_options *options, const gw_placement *placement,
                               gw_error *error)
{
    read_count("GRADWIRE_SERVERS", 0, &options->servers, error);
    if (!*placement->first && !options->store)
        gw_error_set(error, GW_ERR_INVALID,
                     "under %s, set MASTER_ADDR to the host of the first process",
                     placement->launcher);
    if (options->servers >= placement->size)
        gw_error_set(error, GW_ERR_INVALID,
                     "%s started %d processes, which leaves no worker beside %d servers",
                     placement->launcher, placement->size, options->servers);
    bool serves = placement->index < options->servers;
    options->role = serves ? GW_ROLE_SERVER : GW_ROLE_WORKER;
    options->rank = placement->index - (serves ? 0 : options->servers);
    options->workers = placement->size - options->servers;
    options->join = placement->index && !options->store ? placement->first : NULL;
    options->listen = placement->index || options->store ? NULL : placement->listen;
}

/* The options then borrow from the placement. Returns whether a launcher has formed the job. */
static bool find_place(gw_node_options *options, gw_placement *placement, gw_error *error)
{
    *placement = (gw_placement){0};
    if (options->join || options->listen)
        return false;
    if (!options->store)
        options->store = gw_variable("GRADWIRE_STORE");
    bool has_job = gw_variable("GRADWIRE_JOIN");
    if (has_job)
        read_environment(options, error);
    if ((has_job && options->rank != -1) || !gw_placement_read(placement, error))
        return false;
    if (has_job)
        join_as_placed(options, placement);
    bool forms_job = !has_job && placement->size > 1;
    if (forms_job)
        form_job_as_placed(options, placement, error);
    return forms_job;
}

/* On a cluster, a host's name may resolve only some time after the others have started. */
static void await_name(const char *address, int64_t timeout_ms)
{
    gw_time deadline = gw_deadline_after(timeout_ms);
    for (gw_error error = {0}; !gw_address_parse(address, true, &(gw_address){0}, &error) &&
                               error.status == GW_ERR_NOT_FOUND && gw_now() < deadline;
         error.status = GW_OK)
        nanosleep(&(struct timespec){.tv_nsec = LOOKUP_PAUSE_MS * GW_MILLISECOND}, NULL);
}

static gw_link_choice read_link(gw_error *error)
{
    const char *name = gw_variable("GRADWIRE_LINK");
    if (name && strcmp(name, "tcp") != 0 && strcmp(name, "shm") != 0)
        gw_error_set(error, GW_ERR_INVALID, "GRADWIRE_LINK must be tcp or shm, not '%s'", name);
    return !name ? GW_LINK_ANY : *name == 't' ? GW_LINK_TCP : GW_LINK_SHM;
}

/* Those that read these cannot object to them. */
static void check_process_variables(gw_error *error)
{
    int64_t unused;
    gw_read_number("GRADWIRE_THREADS", 1, GW_MOST_NODES, &unused, error);
    gw_read_number("GRADWIRE_TF32", 0, 1, &unused, error);
    gw_read_number("GRADWIRE_SPIN_US", 0, GW_LONGEST_SPIN_US, &unused, error);
}

static void check_range(const char *name, int64_t number, int64_t low, int64_t high,
                        gw_error *error)
{
    if (number < low || number > high)
        gw_error_set(error, GW_ERR_INVALID, "%s must be at %s %" PRId64 ", not %" PRId64, name,
                     number < low ? "least" : "most", number < low ? low : high, number);
}

bool gw_settings_join_at(gw_settings *settings, const char *address, gw_error *error)
{
    settings->is_founder = false;
    settings->trace_file = NULL;
    if (!gw_address_parse(address, true, &settings->join, error))
        return false;
    if (!gw_address_port(&settings->join))
        return gw_error_set(error, GW_ERR_INVALID, "cannot join %s: the port is 0", address);
    return !settings->listens || settings->has_listen ||
           gw_address_toward(&settings->join, &settings->listen, error);
}

static bool read_addresses(const gw_node_options *options, gw_settings *settings, gw_error *error)
{
    settings->has_listen = options->listen != NULL;
    settings->listens = !options->listen || strcmp(options->listen, "none") != 0;
    settings->advertises = options->advertise != NULL;
    if (!settings->listens && (settings->is_founder || settings->is_heir || options->advertise))
        return gw_error_set(error, GW_ERR_INVALID,
                            "a node that does not listen must join a job, and advertise nothing");
    if (options->advertise &&
        !gw_address_parse(options->advertise, true, &settings->advertise, error))
        return false;
    if (options->advertise && gw_address_is_wildcard(&settings->advertise))
        return gw_error_set(error, GW_ERR_INVALID, "cannot advertise %s: nobody can dial that",
                            options->advertise);
    return (!settings->listens ||
            gw_address_parse_own(options->listen ? options->listen : "127.0.0.1:0",
                                 &settings->listen, error)) &&
           (!options->join || gw_settings_join_at(settings, options->join, error));
}

gw_address_text gw_settings_public_address(const gw_settings *settings, gw_error *error)
{
    gw_address address = settings->advertises ? settings->advertise : settings->listen;
    if (!settings->listens)
        return (gw_address_text){""};
    if (gw_address_is_wildcard(&address) && !settings->is_founder)
        gw_address_toward(&settings->join, &address, error);
    if (!gw_address_port(&address))
        gw_address_set_port(&address, gw_address_port(&settings->listen));
    /* To a founder on another host, this one's loopback would look like a refusal, and so a death.
     */
    bool is_hidden = !settings->is_founder && gw_address_is_loopback(&address) &&
                     !gw_address_is_loopback(&settings->join);
    return is_hidden ? (gw_address_text){""} : gw_address_format(&address);
}

bool gw_settings_read(const gw_node_options *options, gw_settings *settings, gw_error *error)
{
    gw_node_options given = GW_NODE_OPTIONS();
    if (!gw_options_read(&given, options, "GW_NODE_OPTIONS", error))
        return false;
    gw_placement placement;
    bool is_launched = find_place(&given, &placement, error);
    if (given.join && gw_is_etcd_uri(given.join)) {
        given.store = given.join;
        given.join = NULL;
    }
    bool is_heir = given.store && given.role == GW_ROLE_SERVER;
    bool may_found = !given.join && (!given.store || is_heir) && !(is_launched && placement.index);
    read_preferences(&given, error);
    check_process_variables(error);
    gw_link_choice link = read_link(error);
    check_range("role", given.role, 0, GW_ROLE_COUNT - 1, error);
    check_range("servers", given.servers, 0, GW_MOST_NODES, error);
    check_range("workers", given.workers, 0, GW_MOST_NODES, error);
    check_range("replicas", given.replicas, 0, GW_MOST_REPLICAS, error);
    int64_t tablets = 0;
    gw_read_number("GRADWIRE_TABLETS", 1, GW_MOST_TABLETS, &tablets, error);
    check_range("functions_at_once", given.functions_at_once, 0, GW_MOST_THREADS / 2, error);
    check_range("timeout_ms", given.timeout_ms, 1, INT64_MAX, error);
    check_range("silence_ms", given.silence_ms, SHORTEST_SILENCE_MS, INT64_MAX, error);
    check_range("budget_bytes", given.budget_bytes, 0, LARGEST_BUDGET, error);
    check_range("memory_bytes", given.memory_bytes, 0, INT64_MAX, error);
    check_range("trace_every", given.trace_every, 0, INT64_MAX, error);
    int64_t restarts = 0;
    gw_read_number("GRADWIRE_RESTARTS", 0, INT64_MAX, &restarts, error);
    if (given.store && strlen(given.store) >= sizeof settings->store)
        gw_error_set(error, GW_ERR_LIMIT, "a store's address has at most %zu bytes",
                     sizeof settings->store - 1);
    if (is_launched && given.store && !given.servers)
        gw_error_set(error, GW_ERR_INVALID, "a job with a store needs a server to be its head");
    if (is_launched && !may_found) /* all run one program, of which the first does it */
        given.trace_file = NULL;
    if (given.trace_file && !may_found)
        gw_error_set(error, GW_ERR_INVALID, "only the job's first node can write its trace");
    if (error->status != GW_OK || (given.name && !gw_check_node_name(given.name, error)))
        return false;

    *settings = (gw_settings){
        .role = given.role,
        .rank = given.rank,
        .expected = {[GW_ROLE_WORKER] = given.workers, [GW_ROLE_SERVER] = given.servers},
        .replicas = given.replicas,
        .tablets = (int)tablets,
        .functions_at_once = (size_t)given.functions_at_once,
        .timeout_ms = given.timeout_ms,
        .start_ms = given.timeout_ms,
        .silence_ms = given.silence_ms,
        .is_founder = !given.join && !given.store,
        .is_heir = is_heir,
        .seeks_job = !given.join && given.store,
        .may_found = may_found,
        .is_restarted = restarts > 0,
        .outlasts_workers = is_launched && (may_found || is_heir),
        .trace_file = given.trace_file,
        .trace_every = given.trace_every,
        .trace_details = given.trace_details,
        .faults = given.faults,
        .tensorboard = given.tensorboard,
        .budget_bytes = (size_t)given.budget_bytes,
        .memory_bytes = given.memory_bytes ? (size_t)given.memory_bytes : gw_memory_size() / 4 * 3,
        .link = link,
        .functions_take_turns = given.functions_take_turns,
        .encrypts = given.encrypt,
        .checks_leaks = given.check_leaks,
    };
    gw_text_copy(settings->name, sizeof settings->name, given.name ? given.name : "");
    gw_text_copy(settings->store, sizeof settings->store, given.store ? given.store : "");
    gw_read_number("GRADWIRE_START_MS", 1, INT64_MAX, &settings->start_ms, error);
    if (given.device)
        gw_device_open(given.device, &settings->device, error);
    int peers = settings->expected[given.role];
    check_range("rank", given.rank, -1, (peers ? peers : GW_MOST_NODES) - 1, error);
    if (error->status == GW_OK && placement.launcher && given.join)
        await_name(given.join, settings->start_ms);
    return error->status == GW_OK && read_addresses(&given, settings, error) &&
           gw_job_key_load(given.key, &settings->key, error);
}

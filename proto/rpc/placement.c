#include "proto/rpc/placement.h"

#include "base/array.h"
#include "base/text.h"
#include "proto/link/address.h"
#include "proto/rpc/environment.h"
#include "proto/rpc/settings.h"

#include <stdio.h>
#include <string.h>
#include <zlib.h>

enum {
    /* MASTER_PORT itself is usually torchrun's, and the next few other jobs'. */
    PORT_OFFSET = 100,
    /* Those that are made from a job's id lie below the ones that the system hands out. */
    FIRST_DERIVED_PORT = 16000,
    DERIVED_PORTS = 12000,
    USUAL_PORT = 7100,
};

typedef struct launcher {
    const char *name;
    const char *index, *size; /* with both of these, */
    const char *sign;         /* and with this one, it is the launcher */
    const char *job[2];       /* these tell its jobs on one host apart */
} launcher;

/* A batch script has SLURM_PROCID too, but only srun sets the size of a step. */
static const launcher launchers[] = {
    {"torchrun", "RANK", "WORLD_SIZE", "MASTER_ADDR", {NULL}},
    {"mpirun",
     "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_RANK",
     {"PMIX_NAMESPACE"}},
    {"srun",
     "SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     "SLURM_STEP_NODELIST",
     {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
    {"Kubernetes", "JOB_COMPLETION_INDEX", "WORLD_SIZE", "JOB_COMPLETION_INDEX", {NULL}},
};

bool gw_first_host_of(const char *list, char *host, size_t size)
{
    size_t length = 0;
    while (*list && *list != ',') {
        bool is_range = *list == '[';
        list += is_range;
        size_t run = is_range ? strspn(list, "0123456789") : strcspn(list, "[],");
        const char *next = is_range ? strchr(list, ']') : list + run;
        if (!run || !next || length + run >= size)
            return false;
        memcpy(host + length, list, run);
        length += run;
        list = next + is_range;
    }
    host[length] = '\0';
    return length;
}

static int64_t port_for(const launcher *found, gw_error *error)
{
    int64_t port = 0;
    gw_read_number("GRADWIRE_PORT", 1, UINT16_MAX, &port, error);
    if (port)
        return port;
    gw_read_number("MASTER_PORT", 1, UINT16_MAX, &port, error);
    if (port)
        return port + PORT_OFFSET <= UINT16_MAX ? port + PORT_OFFSET : port - PORT_OFFSET;
    char job[256] = "";
    for (size_t i = 0; i < GW_COUNT_OF(found->job) && found->job[i]; i++) {
        if (gw_variable(found->job[i]))
            GW_APPEND(job, "%s.", gw_variable(found->job[i]));
    }
    uLong sum = crc32(0, (const Bytef *)job, (uInt)strlen(job));
    return *job ? FIRST_DERIVED_PORT + (int64_t)(sum % DERIVED_PORTS) : USUAL_PORT;
}

static bool has_value(const char *name, int number)
{
    int64_t found;
    return gw_variable(name) && gw_text_to_int(gw_variable(name), number, number, &found);
}

/* "" if nothing says. */
static void find_first_host(const launcher *found, int size, char *host, size_t room,
                            gw_error *error)
{
    bool is_mpi = strcmp(found->name, "mpirun") == 0;
    bool is_slurm = strcmp(found->name, "srun") == 0;
    const char *list = gw_variable("SLURM_STEP_NODELIST");
    *host = '\0';
    if (gw_variable("MASTER_ADDR"))
        gw_text_copy(host, room, gw_variable("MASTER_ADDR"));
    else if ((is_mpi && has_value("OMPI_COMM_WORLD_LOCAL_SIZE", size)) ||
             (is_slurm && has_value("SLURM_STEP_NUM_NODES", 1)))
        gw_text_copy(host, room, "127.0.0.1");
    else if (is_slurm && !gw_first_host_of(list, host, room))
        gw_error_set(error, GW_ERR_INVALID, "SLURM_STEP_NODELIST is no list of hosts: '%s'", list);
}

static void find_addresses(const launcher *found, gw_placement *placement, gw_error *error)
{
    char host[256];
    find_first_host(found, placement->size, host, sizeof host, error);
    int port = (int)port_for(found, error);
    if (!*host || error->status != GW_OK)
        return;
    bool is_v6 = strchr(host, ':');
    snprintf(placement->first, sizeof placement->first, is_v6 && *host != '[' ? "[%s]:%d" : "%s:%d",
             host, port);
    /* Every interface, since the name may be a forwarder's, unless the job is to stay local. */
    gw_address address;
    bool is_local = strcmp(host, "localhost") == 0 ||
                    (gw_address_parse(placement->first, false, &address, &(gw_error){0}) &&
                     gw_address_is_loopback(&address));
    if (is_local)
        gw_text_copy(placement->listen, sizeof placement->listen, placement->first);
    else
        snprintf(placement->listen, sizeof placement->listen, is_v6 ? "[::]:%d" : "0.0.0.0:%d",
                 port);
}

bool gw_placement_read(gw_placement *placement, gw_error *error)
{
    *placement = (gw_placement){0};
    for (const launcher *each = launchers; each < launchers + GW_COUNT_OF(launchers); each++) {
        if (!gw_variable(each->index) || !gw_variable(each->size) || !gw_variable(each->sign))
            continue;
        int64_t size = 1;
        int64_t index = 0;
        gw_read_number(each->size, 1, GW_MOST_NODES, &size, error);
        gw_read_number(each->index, 0, size - 1, &index, error);
        *placement = (gw_placement){.launcher = each->name, .index = (int)index, .size = (int)size};
        find_addresses(each, placement, error);
        break;
    }
    return error->status == GW_OK;
}

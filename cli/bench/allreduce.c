#include "cli/bench/allreduce.h"

/* A sum in place doubles with each repeat. So the tensor is zeros but for probes, a few in every
 * piece that travels, which each rank sets anew. */
enum { PROBE_STRIDE = 4099, CALLERS_PROBE = 1, SERVERS_PROBE = 2 };

static gw_value *probes_of(gw_scope *scope, gw_value *x)
{
    int64_t count = (gw_size(scope, x, 0) + PROBE_STRIDE - 1) / PROBE_STRIDE;
    return gw_as_strided(scope, x, GW_SHAPE(count), GW_SHAPE(PROBE_STRIDE), 0);
}

static gw_group *pair_up(gw_scope *scope, const char *caller, const char *server)
{
    return gw_group_create(
        scope, gw_list(scope, GW_ARGS(gw_string(scope, caller), gw_string(scope, server))));
}

gw_value *gw_follow_allreduces(gw_scope *scope, gw_args args, void *node)
{
    gw_group *group = pair_up(scope, gw_caller(scope)->name, gw_node_name(node));
    gw_value *x = gw_zeros(scope, GW_F32, GW_SHAPE(gw_as_int(scope, gw_arg(scope, args, 0))));
    gw_value *probes = probes_of(scope, x);
    gw_value *own = gw_float(scope, SERVERS_PROBE);
    while (gw_scope_status(scope) == GW_OK) {
        gw_scope *repeat = gw_scope_nest(scope, NULL);
        gw_assign(repeat, probes, own);
        gw_group_all_reduce(repeat, group, x, GW_REDUCE_SUM);
        if (gw_scope_status(repeat) == GW_ERR_PEER_LOST) {
            gw_scope_end(repeat);
            break;
        }
        gw_scope_return(repeat, scope, NULL);
    }
    return NULL;
}

void gw_prepare_allreduce(gw_scope *scope, gw_bench *bench)
{
    int64_t floats = (bench->size + (int64_t)sizeof(float) - 1) / (int64_t)sizeof(float);
    bench->input = gw_zeros(scope, GW_F32, GW_SHAPE(floats));
    bench->probes =
        gw_assign(scope, probes_of(scope, bench->input), gw_float(scope, CALLERS_PROBE));
    gw_send(scope, bench->server, GW_BENCH_REDUCE, GW_ARGS(gw_int(scope, floats)));
    bench->group = pair_up(scope, gw_node_name(bench->node), bench->server);
}

void gw_prepare_large_allreduce(gw_scope *scope, gw_bench *bench)
{
    bench->size = 100000000;
    gw_prepare_allreduce(scope, bench);
}

gw_value *gw_step_allreduce(gw_scope *scope, gw_bench *bench)
{
    return gw_group_all_reduce(scope, bench->group, bench->input, GW_REDUCE_SUM);
}

bool gw_is_allreduce_right(gw_scope *scope, gw_bench *bench, gw_value *sum)
{
    (void)sum;
    double mean = gw_as_float(scope, gw_mean(scope, bench->probes));
    gw_assign(scope, bench->probes, gw_float(scope, CALLERS_PROBE));
    return mean == CALLERS_PROBE + SERVERS_PROBE;
}

/* Runs the MAP loops over any strides and types. An operand that does not lie in a row in the type
 * of the loop is brought there a block at a time, so no op needs a temporary tensor. */
#include "kernels/cpu/kernels.h"
#include "kernels/walk.h"

#include <stdalign.h>

enum { OUT = GW_WALK_OUT, STRANDS = GW_WALK_STRANDS, BLOCK = 512 };

typedef struct mapping {
    const gw_cpu_loops *loops;
    gw_map_loop *loop; /* NULL for a copy */
    gw_dtype dtype;    /* of the loops */
    size_t operand_count;
    gw_walk walk;
    char *first[STRANDS];
    gw_dtype dtypes[STRANDS];
    size_t sizes[STRANDS];
} mapping;

typedef struct staging {
    alignas(64) char blocks[STRANDS][BLOCK * sizeof(double)];
    /* What each block holds, since an operand that is broadcast comes again and again. */
    const void *source[STRANDS];
    size_t count[STRANDS];
} staging;

static bool is_direct(const mapping *map, size_t k)
{
    return map->dtypes[k] == map->dtype && map->walk.strides[k][0] == 1;
}

static const void *stage(const mapping *map, staging *room, size_t k, char *at, size_t count)
{
    if (is_direct(map, k))
        return at;
    if (room->source[k] != at || room->count[k] < count) {
        map->loops->load(count, room->blocks[k],
                         (gw_strand){at, map->walk.strides[k][0], map->dtypes[k]});
        room->source[k] = at;
        room->count[k] = count;
    }
    return room->blocks[k];
}

static void map_run(const mapping *map, staging *room, char *const at[STRANDS], size_t count)
{
    gw_strand to = {at[OUT], map->walk.strides[OUT][0], map->dtypes[OUT]};
    if (!map->loop && to.dtype == map->dtypes[0] && to.stride == 1 &&
        map->walk.strides[0][0] == 1) {
        memcpy(to.first, at[0], count * map->sizes[OUT]);
        return;
    }
    if (!map->loop && is_direct(map, OUT)) {
        map->loops->load(count, to.first,
                         (gw_strand){at[0], map->walk.strides[0][0], map->dtypes[0]});
        return;
    }
    for (size_t done = 0; done < count; done += BLOCK) {
        size_t length = gw_smaller(BLOCK, count - done);
        const void *in[GW_MAX_MAP_ARGS];
        for (size_t k = 0; k < GW_MAX_MAP_ARGS; k++)
            in[k] =
                k && k >= map->operand_count
                    ? in[0]
                    : stage(map, room, k,
                            at[k] + done * (size_t)map->walk.strides[k][0] * map->sizes[k], length);
        to.first = at[OUT] + done * (size_t)to.stride * map->sizes[OUT];
        void *result = is_direct(map, OUT) ? to.first : room->blocks[OUT];
        if (map->loop)
            map->loop(length, result, in[0], in[1], in[2]);
        if (result != to.first)
            map->loops->store(length, to, map->loop ? result : in[0]);
    }
}

static void map_range(void *data, size_t first, size_t end)
{
    const mapping *map = data;
    staging room;
    int64_t position[GW_MAX_RANK] = {0};
    int64_t offsets[STRANDS] = {0};
    memset(room.source, 0, sizeof room.source);
    memset(room.count, 0, sizeof room.count);
    for (size_t axis = 0, rest = first; rest; rest /= (size_t)map->walk.dims[axis++]) {
        position[axis] = (int64_t)(rest % (size_t)map->walk.dims[axis]);
        for (size_t k = 0; k < STRANDS; k++)
            offsets[k] += position[axis] * map->walk.strides[k][axis];
    }
    while (first < end) {
        size_t count = gw_smaller((size_t)(map->walk.dims[0] - position[0]), end - first);
        char *at[STRANDS];
        for (size_t k = 0; k < STRANDS; k++)
            at[k] = map->first[k] + (size_t)offsets[k] * map->sizes[k];
        map_run(map, &room, at, count);
        first += count;
        for (size_t axis = 0; axis < map->walk.rank; axis++) {
            bool wraps = !axis || position[axis] + 1 == map->walk.dims[axis];
            int64_t move = wraps ? -position[axis] : 1;
            position[axis] += move;
            for (size_t k = 0; k < STRANDS; k++)
                offsets[k] += move * map->walk.strides[k][axis];
            if (!wraps)
                break;
        }
    }
}

void gw_cpu_map(gw_scope *scope, gw_op op, const gw_operands *in, gw_tensor *out)
{
    (void)scope;
    const gw_tensor *tensors[STRANDS] = {in->tensor[0], in->tensor[1], in->tensor[2], out};
    mapping map;
    map.operand_count = 0;
    for (size_t k = 0; k < STRANDS; k++) {
        bool is_real = gw_kind_of(in->value[k]) == GW_FLOAT;
        const void *number = is_real ? (const void *)&in->real[k] : &in->integer[k];
        map.first[k] = tensors[k] ? gw_elements(tensors[k]) : (char *)number;
        map.dtypes[k] = is_real ? GW_F64 : GW_I64;
        map.dtypes[k] = tensors[k] ? tensors[k]->layout.dtype : map.dtypes[k];
        map.sizes[k] = gw_dtype_size(map.dtypes[k]);
        map.operand_count += in->value[k] != NULL;
    }
    bool is_copy = op == GW_OP_copy;
    map.dtype =
        is_copy ? gw_type_for_copying(map.dtypes[0], map.dtypes[OUT]) : gw_dtype_widened(in->dtype);
    map.loops = gw_cpu_loops_for(map.dtype);
    map.loop = is_copy ? NULL : map.loops->maps[op];
    gw_walk_plan(&map.walk, tensors);
    gw_cpu_share_out(out->count, 2, map_range, &map);
}

void gw_cpu_combine(gw_op op, size_t count, void *out, gw_strand a, gw_strand b)
{
    gw_strand strands[STRANDS] = {a, b, a, [OUT] = {out, 1, a.dtype}};
    mapping map = {.dtype = gw_dtype_widened(a.dtype), .operand_count = 2, .walk.rank = 1};
    map.loops = gw_cpu_loops_for(map.dtype);
    map.loop = map.loops->maps[op];
    if (a.dtype == map.dtype && b.dtype == map.dtype && a.stride == 1 && b.stride == 1) {
        map.loop(count, out, a.first, b.first, a.first);
        return;
    }
    map.walk.dims[0] = (int64_t)count;
    for (size_t k = 0; k < STRANDS; k++) {
        map.first[k] = strands[k].first;
        map.walk.strides[k][0] = strands[k].stride;
        map.dtypes[k] = strands[k].dtype;
        map.sizes[k] = gw_dtype_size(strands[k].dtype);
    }
    map_range(&map, 0, count);
}

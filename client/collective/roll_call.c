#include "client/collective/roll_call.h"

#include "client/collective/post.h"
#include "client/collective/ranks.h"

/* Every rank gets every other's elements, so past this a ring is quicker. The ring's hops grow with
 * the group as those bytes do, so in all but the smallest and the largest it is the same. */
static size_t most_brought(size_t ranks)
{
    return ranks < 8 ? (256 << 10) / ranks : gw_smaller(32 << 10, (1 << 20) / ranks);
}

/* An answer travels as bytes: this, each tensor's first size, and the elements or the reason. */
typedef struct heading {
    int64_t kind, refusal, reducer, root, count, brings_elements;
    int64_t dtype, device, rank, dims[GW_MAX_RANK];
} heading;

_Static_assert(offsetof(gw_blob, bytes) % sizeof(int64_t) == 0, "all of it is aligned");

static size_t bytes_in(const gw_tensor *tensor)
{
    return tensor->count * gw_dtype_size(tensor->layout.dtype);
}

static heading heading_of(const gw_collective *self, size_t *brought)
{
    heading head = {self->kind, GW_OK, self->reducer, (int64_t)self->root,
                    .count = (int64_t)self->give_count};
    *brought = 0;
    if (!self->give_count)
        return head;
    const gw_layout *layout = &self->gives[0]->layout;
    head.dtype = layout->dtype;
    head.device = gw_is_gpu(layout->device) ? GW_DEVICE_GPU : layout->device; /* whichever */
    head.rank = (int64_t)layout->rank;
    memcpy(head.dims, layout->dims, layout->rank * sizeof *head.dims);
    size_t bytes = 0;
    for (size_t i = 0; i < self->give_count; i++)
        bytes += bytes_in(self->gives[i]);
    head.brings_elements = gw_is_giver(self, self->group->rank) &&
                           layout->device == GW_DEVICE_CPU &&
                           bytes <= most_brought(self->group->size);
    *brought = head.brings_elements ? bytes : 0;
    return head;
}

static gw_value *write_answer(gw_scope *scope, const gw_collective *self, const gw_error *refusal)
{
    size_t rest = refusal->status ? strlen(refusal->text) : 0;
    heading head = refusal->status ? (heading){self->kind, .refusal = refusal->status}
                                   : heading_of(self, &rest);
    size_t count = (size_t)head.count;
    gw_blob *answer = gw_blob_create(scope, GW_BYTES, sizeof head + count * sizeof(int64_t) + rest);
    if (!answer)
        return NULL;
    memcpy(answer->bytes, &head, sizeof head);
    int64_t *sizes = (int64_t *)(answer->bytes + sizeof head);
    char *at = (char *)(sizes + count);
    if (refusal->status)
        memcpy(at, refusal->text, rest);
    for (size_t i = 0; i < count; i++) {
        const gw_tensor *part = self->gives[i];
        sizes[i] = part->layout.rank ? part->layout.dims[0] : 1;
        if (head.brings_elements)
            at = mempcpy(at, gw_elements(part), bytes_in(part));
    }
    return &answer->value;
}

gw_layout gw_answer_layout(const gw_answer *answer, size_t part)
{
    gw_layout layout = answer->layout;
    layout.dims[0] = layout.rank ? answer->sizes[part] : 0;
    return layout;
}

size_t gw_answer_bytes(const gw_answer *answer, size_t part)
{
    size_t bytes = gw_dtype_size(answer->layout.dtype);
    for (size_t i = 0; i < answer->layout.rank; i++)
        bytes *= (size_t)(i ? answer->layout.dims[i] : answer->sizes[part]);
    return bytes;
}

static bool is_below(int64_t number, size_t limit)
{
    return number >= 0 && (uint64_t)number < limit;
}

/* How many tensors a rank must have. */
static size_t count_for(const heading *head, const gw_group *group, size_t rank)
{
    const gw_collective_traits *traits = &gw_collective_kinds[head->kind];
    if (head->refusal || head->kind == GW_BARRIER)
        return 0;
    if (!traits->takes_parts)
        return 1;
    return !traits->is_from_root || rank == (size_t)head->root ? group->size : 0;
}

static bool read_answer(gw_scope *scope, const gw_group *group, size_t rank, const gw_value *value,
                        gw_answer *answer)
{
    const gw_blob *blob = (const gw_blob *)value;
    if (gw_kind_of(value) != GW_BYTES || blob->length < sizeof(heading))
        return false;
    const heading *head = (const heading *)blob->bytes;
    size_t left = blob->length - sizeof *head;
    if (!is_below(head->kind, GW_COLLECTIVE_KINDS) || !is_below(head->refusal, INT32_MAX) ||
        !is_below(head->reducer, GW_REDUCE_MAX + 1) || !is_below(head->root, group->size) ||
        !is_below(head->dtype, GW_DTYPE_COUNT) ||
        (head->device != GW_DEVICE_CPU &&
         (head->device != GW_DEVICE_GPU || head->brings_elements)) ||
        !is_below(head->rank, GW_MAX_RANK + 1) ||
        head->count != (int64_t)count_for(head, group, rank) ||
        left < (size_t)head->count * sizeof(int64_t))
        return false;
    const int64_t *sizes = (const int64_t *)(head + 1);
    const char *rest = (const char *)(sizes + head->count);
    *answer = (gw_answer){
        .kind = (gw_collective_kind)head->kind,
        .refusal = (gw_status)head->refusal,
        .reason = rest,
        .reducer = (gw_reducer)head->reducer,
        .root = (size_t)head->root,
        .count = (size_t)head->count,
        .layout = {(gw_dtype)head->dtype, (gw_device)head->device, .rank = (size_t)head->rank},
        .sizes = sizes,
        .elements = head->brings_elements ? rest : NULL};
    memcpy(answer->layout.dims, head->dims, sizeof head->dims);
    size_t bytes = 0;
    for (size_t i = 0; i < answer->count; i++) {
        gw_layout layout = gw_answer_layout(answer, i);
        size_t count;
        if (!gw_layout_count(scope, &layout, &count))
            return false;
        bytes += count * gw_dtype_size(layout.dtype);
    }
    answer->layout = answer->count ? gw_answer_layout(answer, 0) : (gw_layout){0};
    return !answer->elements || bytes == left - answer->count * sizeof(int64_t);
}

/* `known` has the answers of this rank and those after it, `span` of them so far. */
static void go_round(gw_scope *scope, gw_group *group, gw_value **known, size_t span)
{
    size_t sources[GW_RADIX];
    size_t count = 0;
    for (size_t far = span; far < GW_RADIX * span && far < group->size; far += span) {
        gw_post_send(scope, group, gw_rank_before(group, far),
                     (gw_args){gw_smaller(span, group->size - far), known});
        sources[count++] = gw_rank_after(group, far);
    }
    gw_post_flush(group);
    if (count > 1)
        gw_post_await(scope, group, sources, count);
    for (size_t i = 0, far = span; i < count; i++, far += span) {
        gw_args heard;
        size_t expected = gw_smaller(span, group->size - far);
        if (!gw_post_read(scope, group, sources[i], &heard))
            return;
        for (size_t k = 0; k < expected; k++)
            known[far + k] = heard.count == expected ? heard.items[k] : NULL;
    }
}

const gw_answer *gw_call_roll(gw_scope *scope, const gw_collective *collective,
                              const gw_error *refusal)
{
    gw_group *group = collective->group;
    gw_answer *answers =
        gw_scope_allocate(scope, group->size, sizeof *answers + sizeof(gw_value *));
    if (!answers)
        return NULL;
    gw_value **known = (gw_value **)(answers + group->size);
    known[0] = write_answer(scope, collective, refusal);
    for (size_t span = 1; span < group->size && gw_ok(scope); span *= GW_RADIX)
        go_round(scope, group, known, span);
    for (size_t i = 0; i < group->size && gw_ok(scope); i++) {
        size_t rank = gw_rank_after(group, i);
        if (!read_answer(scope, group, rank, known[i], &answers[rank]))
            gw_fail(scope, GW_ERR_PROTOCOL, "the answer of %s to the roll call is malformed",
                    GW_SHOW_RANK(group, rank));
    }
    return gw_ok(scope) ? answers : NULL;
}

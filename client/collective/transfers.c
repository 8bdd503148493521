#include "client/collective/transfers.h"

#include "client/collective/post.h"
#include "client/collective/ranks.h"

enum { LONGEST_RETURN_MS = 1000, NAP = 50 * GW_MICROSECOND };

typedef struct loan {
    gw_buffer slice;
    gw_object *tally; /* held */
} loan;

gw_stretch gw_stretch_of(const gw_tensor *contiguous)
{
    size_t width = gw_dtype_size(contiguous->layout.dtype);
    return (gw_stretch){contiguous->root->buffer, (size_t)contiguous->offset * width,
                        contiguous->count * width};
}

static void end_loan(void *self)
{
    loan *ended = self;
    gw_object_release(ended->slice.source);
    gw_object_release(ended->tally);
}

static gw_buffer *lend(gw_scope *scope, gw_group *group, gw_stretch stretch)
{
    loan *lent = gw_scope_create(scope, sizeof *lent, end_loan);
    if (!lent)
        return NULL;
    lent->slice.size = stretch.length;
    lent->slice.bytes = gw_stretch_bytes(stretch);
    lent->slice.source = gw_object_retain(stretch.buffer);
    lent->tally = gw_object_retain(group->loans);
    return &lent->slice;
}

static bool has_loans(const gw_group *group)
{
    return atomic_load_explicit(&group->loans->holders, memory_order_acquire) > 1;
}

void gw_transfers_settle(gw_scope *scope, const gw_group *group)
{
    if (!gw_ok(scope) || !has_loans(group))
        return;
    gw_time give_up_at = gw_earlier(scope->deadline, gw_deadline_after(LONGEST_RETURN_MS));
    while (has_loans(group) && gw_now() < give_up_at)
        nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
}

gw_future *gw_transfer_ask(gw_scope *scope, gw_group *group, size_t from, size_t number,
                           gw_stretch place)
{
    return gw_post_ask(
        scope, group, from,
        GW_ARGS(gw_int(scope, (int64_t)place.length), gw_int(scope, (int64_t)number)),
        place.buffer ? lend(scope, group, place) : NULL);
}

gw_stretch gw_transfer_take(gw_scope *scope, gw_group *group, gw_future *asked, gw_stretch place)
{
    const gw_tensor *came = gw_if_tensor(gw_post_reply(scope, group, asked));
    if (!came || came->layout.device != GW_DEVICE_CPU || came->buffer->size != place.length) {
        gw_fail(scope, GW_ERR_PROTOCOL, "a rank did not send the %zu bytes that it was asked for",
                place.length);
        return (gw_stretch){0};
    }
    if (!place.buffer)
        return gw_stretch_of(came);
    if (came->buffer->bytes != gw_stretch_bytes(place))
        memcpy(gw_stretch_bytes(place), came->buffer->bytes, place.length);
    return place;
}

/* A node that has no memory for a letter refuses it unread. The next may be for as many bytes, but
 * they would land on others that the getter is still using. */
static void check_asked(gw_scope *scope, gw_group *group, size_t by, gw_args content, size_t number,
                        size_t length)
{
    bool is_sound = content.count == 2 && gw_kind_of(content.items[0]) == GW_INT &&
                    gw_kind_of(content.items[1]) == GW_INT;
    if (is_sound && gw_as_int(scope, content.items[1]) > (int64_t)number)
        gw_fail(scope, GW_ERR_NO_MEMORY, "there was no memory for a request from %s",
                GW_SHOW_RANK(group, by));
    else if (!is_sound || gw_as_int(scope, content.items[0]) != (int64_t)length ||
             gw_as_int(scope, content.items[1]) != (int64_t)number)
        gw_fail(scope, GW_ERR_PROTOCOL, "%s did not ask for the next %zu bytes",
                GW_SHOW_RANK(group, by), length);
}

void gw_transfer_give(gw_scope *scope, gw_group *group, size_t to, size_t number, gw_stretch bytes)
{
    gw_scope giving; /* so that nothing holds the bytes for longer than the channel does */
    gw_scope_init_child(&giving, scope);
    gw_args content;
    gw_request *letter = gw_post_read(&giving, group, to, &content);
    if (letter)
        check_asked(&giving, group, to, content, number, bytes.length);
    gw_layout layout = {GW_U8, GW_DEVICE_CPU, 1, {(int64_t)bytes.length}};
    gw_buffer *slice = gw_ok(&giving) ? lend(&giving, group, bytes) : NULL;
    gw_tensor *piece = slice ? gw_tensor_over(&giving, &layout, slice) : NULL;
    if (piece) {
        gw_request_finish(gw_object_retain(letter), &piece->value);
        gw_post_flush(group);
    }
    gw_scope_leave_child(&giving, scope, NULL);
}

void gw_transfer_thank(gw_scope *scope, gw_group *group, size_t giver)
{
    gw_post_send(scope, group, giver, GW_NO_ARGS);
    gw_post_flush(group);
}

void gw_transfer_await_thanks(gw_scope *scope, gw_group *group, size_t getter)
{
    gw_args content;
    if (gw_post_read(scope, group, getter, &content) && content.count)
        gw_fail(scope, GW_ERR_PROTOCOL, "%s asked for more than there is",
                GW_SHOW_RANK(group, getter));
}

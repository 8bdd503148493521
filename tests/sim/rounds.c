/* Two parameters with rounds, one synchronous and one of bounded staleness, each in a part on nodes
 * 1 and 2. The parts run the real gw_rounds, whose duties take time. The other nodes join, push,
 * pull and leave as a client does, one thing at a time. */
#include "server/rounds.h"

#include "tests/sim/network.h"

#include <stdlib.h>
#include <string.h>

enum { SYNCHRONOUS, STALE, PARAMETERS, SERVERS = 2, STALENESS = 2, MOST_ROUNDS = 512 };

enum { JOIN, LEAVE, PUSH, PULL, ANSWER };

typedef struct message {
    int kind;
    int parameter;
    int64_t round;
} message;

typedef struct part {
    gw_rounds rounds;
    uint32_t node;
    int parameter;
    size_t duties; /* being done */
    /* For each round, a bit for each member. */
    uint32_t accepted[MOST_ROUNDS], applied[MOST_ROUNDS];
    int64_t last_applied;
    int64_t seen_through; /* a pull has been served on the promise that these rounds are whole */
    int64_t pushed[SIM_ID_LIMIT];
} part;

typedef struct client {
    bool is_member, is_done, disagrees;
    int64_t round;
    int asked, awaited;
} client;

typedef struct work {
    part *owner;
    gw_duty duty;
} work;

static part parts[PARAMETERS][SERVERS];
static client clients[PARAMETERS][SIM_ID_LIMIT];

static part *part_on(uint32_t node, int parameter)
{
    part *found = &parts[parameter][node - 1];
    found->node = node;
    found->parameter = parameter;
    found->rounds.averages = parameter == SYNCHRONOUS;
    found->rounds.staleness = parameter == SYNCHRONOUS ? 0 : STALENESS;
    return found;
}

static void answer(const part *self, uint32_t member, int64_t round)
{
    message reply = {ANSWER, self->parameter, round};
    sim_send(&sim_rounds, self->node, member, &reply, sizeof reply);
}

static void free_chain(gw_ticket *chain)
{
    for (gw_ticket *next; chain; chain = next) {
        next = chain->next;
        free(chain);
    }
}

static void serve_pull(part *self, uint32_t member)
{
    int64_t needed = self->pushed[member] - self->rounds.staleness;
    for (int64_t round = 1; round <= needed; round++)
        sim_require(self->applied[round] == self->accepted[round],
                    "node %u pulled before round %ld was applied", member, round);
    self->seen_through = needed > self->seen_through ? needed : self->seen_through;
    if (self->pushed[member] > self->rounds.applied)
        sim_tally("stale pulls");
}

static void accept_push(part *self, const gw_ticket *push)
{
    sim_require(push->round > self->seen_through,
                "node %u pushed round %ld after a pull without it", push->member, push->round);
    sim_require(push->round > self->pushed[push->member], "a member's rounds went backwards");
    self->pushed[push->member] = push->round;
    self->accepted[push->round] |= 1U << push->member;
    if (!self->rounds.averages)
        self->applied[push->round] = self->accepted[push->round];
}

static void close_round(part *self, gw_ticket *chain)
{
    int64_t round = chain->round;
    sim_require(round > self->last_applied, "round %ld was applied twice, or late", round);
    for (const gw_ticket *push = chain; push; push = push->next) {
        sim_require(push->round == round, "a step mixes rounds %ld and %ld", round, push->round);
        sim_require(!push->next || push->rank < push->next->rank,
                    "round %ld is summed out of the order of ranks", round);
        self->applied[round] |= 1U << push->member;
    }
    self->last_applied = round;
    sim_tally("rounds averaged");
    free_chain(chain);
}

static void advance(part *self);

static void finish_duty(const sim_timer *timer)
{
    work done = *(work *)timer->data;
    part *self = done.owner;
    gw_ticket *ticket = done.duty.tickets;
    free(timer->data);
    self->duties--;
    if (done.duty.kind == GW_CLOSE) {
        bool has_memory = sim_chance(90);
        if (has_memory)
            close_round(self, ticket);
        gw_rounds_closed(&self->rounds, has_memory);
    } else {
        if (ticket->round)
            accept_push(self, ticket);
        else
            serve_pull(self, ticket->member);
        answer(self, ticket->member, 0);
        if (!gw_rounds_served(&self->rounds, ticket, true))
            free(ticket);
    }
    advance(self);
}

static void advance(part *self)
{
    for (gw_duty duty; (duty = gw_rounds_next(&self->rounds)).kind != GW_REST; self->duties++) {
        sim_require(duty.kind != GW_REFUSE, "a push for round %ld was refused",
                    duty.tickets->round);
        work *started = malloc(sizeof *started);
        sim_require_memory(started);
        *started = (work){self, duty};
        sim_after(sim_below(8), (sim_timer){.ring = finish_duty, .data = started});
    }
}

static void take_ticket(part *self, uint32_t from, const message *asked)
{
    gw_ticket *ticket = malloc(sizeof *ticket);
    sim_require_memory(ticket);
    *ticket = (gw_ticket){.member = from, .round = asked->kind == PUSH ? asked->round : 0};
    if (asked->kind == PULL && self->pushed[from] - self->rounds.applied > self->rounds.staleness)
        sim_tally("pulls that waited");
    if (gw_rounds_arrive(&self->rounds, ticket) != GW_QUEUED) {
        sim_require(asked->kind == PULL, "a push found no seat");
        free(ticket);
        answer(self, from, 0);
    }
}

static void advance_without_one(part *self)
{
    bool was_open = self->rounds.open && !self->rounds.is_closing;
    advance(self);
    if (was_open && self->rounds.is_closing)
        sim_tally("rounds that a death or a leave ended");
}

static void serve(part *self, uint32_t from, const message *asked)
{
    if (asked->kind == JOIN) {
        if (self->rounds.decided)
            sim_tally("joins under way");
        answer(self, from,
               gw_rounds_join(&self->rounds, from, SIM_ID_LIMIT - (int)from, asked->round));
    } else if (asked->kind == LEAVE) {
        gw_rounds_leave(&self->rounds, from);
        advance_without_one(self);
        answer(self, from, 0);
    } else {
        take_ticket(self, from, asked);
    }
    advance(self);
}

static void ask_all(uint32_t node, int parameter, int kind)
{
    client *self = &clients[parameter][node];
    self->round += kind == PUSH;
    self->asked = kind;
    self->awaited = SERVERS;
    self->disagrees = false;
    self->is_member = kind == JOIN || (self->is_member && kind != LEAVE);
    message request = {kind, parameter, self->round};
    sim_note("node %u asks %d of parameter %d, at round %ld", node, kind, parameter, self->round);
    for (uint32_t server = 1; server <= SERVERS; server++)
        sim_send(&sim_rounds, node, server, &request, sizeof request);
}

static void leave_if_done(uint32_t node, int parameter)
{
    const client *self = &clients[parameter][node];
    if (self->is_done && self->is_member && !self->awaited)
        ask_all(node, parameter, LEAVE);
}

static void hear_answer(uint32_t node, const message *reply)
{
    client *self = &clients[reply->parameter][node];
    if (self->asked == JOIN) {
        self->disagrees |= self->awaited < SERVERS && reply->round != self->round;
        self->round = reply->round > self->round ? reply->round : self->round;
    }
    if (!--self->awaited && self->disagrees)
        ask_all(node, reply->parameter, JOIN);
    leave_if_done(node, reply->parameter);
}

static void on_whole(uint32_t node, uint32_t from, const void *content)
{
    const message *arrived = content;
    if (arrived->kind == ANSWER)
        hear_answer(node, arrived);
    else
        serve(part_on(node, arrived->parameter), from, arrived);
}

static void act(uint32_t node)
{
    for (int parameter = 0; parameter < PARAMETERS && node > SERVERS; parameter++) {
        const client *self = &clients[parameter][node];
        uint32_t roll = sim_below(100);
        if (!self->awaited)
            ask_all(node, parameter,
                    roll < 35          ? PULL
                    : !self->is_member ? JOIN
                    : roll < 93        ? PUSH
                                       : LEAVE);
    }
}

static void on_gone(uint32_t node, uint32_t peer)
{
    for (int parameter = 0; parameter < PARAMETERS && node <= SERVERS; parameter++) {
        part *self = part_on(node, parameter);
        gw_rounds_forget(&self->rounds, peer);
        free_chain(gw_rounds_withdraw(&self->rounds, NULL, NULL));
        advance_without_one(self);
    }
}

static void wind_down(uint32_t node)
{
    for (int parameter = 0; parameter < PARAMETERS; parameter++) {
        clients[parameter][node].is_done = true;
        leave_if_done(node, parameter);
    }
}

static void check_end(int parameter)
{
    uint32_t living = 0;
    for (uint32_t node = 1; node <= sim_last_node(); node++) {
        living |= (uint32_t)sim_is_running(node) << node;
        sim_require(!sim_is_running(node) || !clients[parameter][node].awaited,
                    "node %u waits for ever on parameter %d", node, parameter);
    }
    const part *first = parts[parameter];
    for (const part *self = first; self < first + SERVERS; self++) {
        for (int round = 0; round < MOST_ROUNDS; round++) {
            sim_require(self->applied[round] == self->accepted[round],
                        "round %d waits for ever to be applied", round);
            sim_require(!((self->applied[round] ^ first->applied[round]) & living),
                        "the parts have other members in round %d", round);
        }
    }
}

static bool is_doomed(const gw_ticket *ticket, void *unused)
{
    (void)ticket, (void)unused;
    return true;
}

static bool is_at_work(void)
{
    size_t duties = 0;
    for (int i = 0; i < PARAMETERS * SERVERS; i++)
        duties += parts[i / SERVERS][i % SERVERS].duties;
    return duties || !sim_network_is_drained();
}

/* A parameter dies with any of its servers. */
static void end(void)
{
    while (is_at_work())
        sim_advance();
    for (int parameter = 0; parameter < PARAMETERS; parameter++) {
        if (sim_is_running(1) && sim_is_running(2))
            check_end(parameter);
        for (part *self = parts[parameter]; self < parts[parameter] + SERVERS; self++) {
            free_chain(gw_rounds_withdraw(&self->rounds, is_doomed, NULL));
            free_chain(gw_rounds_abandon(&self->rounds));
            GW_CLEAR(self->rounds.seats);
        }
    }
    memset(parts, 0, sizeof parts);
    memset(clients, 0, sizeof clients);
}

const sim_protocol sim_rounds = {
    .act = act, .on_whole = on_whole, .on_gone = on_gone, .wind_down = wind_down, .end = end};

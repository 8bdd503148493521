/* What server/tablet does around the real steps, with cells for parts. */
#include "server/tablet/writers.h"
#include "tests/sim/tablets/cluster.h"

typedef struct change {
    enum { NOTHING, PUSH, DEED, PIECE } kind;
    uint32_t lesson;
    gw_deed deed;
    call call;
    cell piece;
} change;

typedef struct held_answer {
    uint64_t index;
    letter answer;
} held_answer;

typedef struct copy {
    gw_replica replica;
    gw_writers writers;
    cell cells[CELLS];
    GW_ARRAY(letter) calls; /* that wait for it to open */
    GW_ARRAY(held_answer) answers;
    uint32_t lesson_term, lesson_since, next_piece;
    uint64_t awaited;
} copy;

static struct {
    copy copies[TABLETS];
    uint32_t pace; /* of its clock, in percent */
} servers[NODES];

void server_begin(uint32_t id)
{
    servers[id].pace = sim_between(95, 105);
    for (size_t i = 0; i < TABLETS; i++)
        servers[id].copies[i].replica.self = id;
}

const cell *server_cells(uint32_t id, uint32_t tablet)
{
    return servers[id].copies[tablet].cells;
}

static gw_time now_on(const copy *self)
{
    return (gw_time)(1 + sim_now()) * GW_MILLISECOND * servers[self->replica.self].pace / 100;
}

static uint32_t number_of(const copy *self)
{
    return (uint32_t)(self - servers[self->replica.self].copies);
}

static void act(copy *self)
{
    gw_replica *replica = &self->replica;
    for (gw_replica_message message; gw_replica_next(replica, &message); tempt_fate(replica->self))
        post((letter){CHAIN, replica->self, message.to, number_of(self), replica->chain,
                      .message = message});
    size_t kept = 0;
    GW_EACH_OF (held_answer, each, self->answers) {
        if (gw_replica_may_answer(replica, each->index, now_on(self)))
            post(each->answer);
        else
            self->answers.items[kept++] = *each;
    }
    self->answers.count = kept;
}

static void bring_about(copy *self, const change *effect)
{
    bool is_learner = gw_replica_is_learner(&self->replica);
    cell *target = &self->cells[effect->call.cell];
    if (effect->lesson && (!is_learner || effect->lesson != self->replica.chain.learning_since))
        return;
    if (effect->kind == PUSH || effect->kind == DEED)
        sim_require_memory(gw_writers_note(&self->writers, effect->deed));
    if (effect->kind == PIECE)
        *target = effect->piece;
    if (effect->kind != PUSH)
        return;
    uint32_t push = effect->call.push;
    int64_t *latest = &target->latest[effect->deed.writer];
    sim_require(is_learner || !has_push(&target->pushes, push), "%u applied push %u twice",
                self->replica.self, push);
    sim_require(is_learner || *latest < effect->call.sequence, "%u applied push %u out of order",
                self->replica.self, push);
    *latest = effect->call.sequence;
    add_push(&target->pushes, push);
    target->history = target->history * 1000003 + push + 1;
}

static uint64_t commit(copy *self, change made)
{
    gw_scope scope;
    gw_scope_init(&scope, NULL, NULL);
    bring_about(self, &made);
    gw_value *content = gw_bytes(&scope, &made, sizeof made);
    sim_require_memory(content && gw_replica_append(&self->replica, content, now_on(self)));
    gw_scope_clear(&scope);
    return self->replica.last;
}

static void serve(copy *self, const letter *come)
{
    const call *asked = &come->call;
    gw_deed deed = {come->from, asked->sequence, asked->floor, true};
    gw_precedent precedent = gw_writers_look_up(&self->writers, deed.writer, deed.sequence);
    sim_require(!asked->is_push || precedent != GW_PASSED_OVER, "push %u was overtaken",
                asked->push);
    held_answer held = {.answer = {ANSWER, come->to, come->from, come->tablet, come->chain, *asked,
                                   .seen = self->cells[asked->cell].pushes}};
    if (asked->is_push && precedent == GW_SUCCEEDED)
        sim_tally("pushes that came again after they had been applied");
    if (asked->is_push && precedent == GW_UNSEEN)
        held.index = commit(self, (change){PUSH, .deed = deed, .call = *asked});
    else if (!gw_replica_has_lease(&self->replica, now_on(self)))
        held.index = commit(self, (change){NOTHING, .lesson = 0});
    else if (asked->is_push)
        held.index = self->replica.last;
    else
        sim_tally("pulls under a lease");
    if (!asked->is_push && !held.index)
        post(held.answer);
    else
        sim_require_memory(GW_PUSH(self->answers, held));
}

static void serve_waiting(copy *self)
{
    size_t kept = 0;
    GW_EACH_OF (letter, each, self->calls) {
        if (!gw_replica_is_primary(&self->replica) || each->chain.term != self->replica.chain.term)
            sim_tally("calls refused by a former primary");
        else if (gw_replica_is_open(&self->replica))
            serve(self, each);
        else
            self->calls.items[kept++] = *each;
    }
    self->calls.count = kept;
    act(self);
}

static void adopt(copy *self, const gw_chain *chain)
{
    if (chain->epoch <= self->replica.chain.epoch)
        return;
    sim_note("%u adopts epoch %u of tablet %u", self->replica.self, chain->epoch, number_of(self));
    if (chain->term != self->replica.chain.term)
        self->answers.count = 0;
    if (gw_replica_adopt(&self->replica, chain)) {
        memset(self->cells, 0, sizeof self->cells);
        gw_writers_clear(&self->writers);
    }
}

static void teach_writers(copy *self)
{
    for (uint32_t writer = 1; writer <= WORKERS; writer++) {
        const gw_writer_record *record = gw_dict_get(&self->writers, GW_KEY_OF(writer));
        for (size_t i = 0; record && i < record->succeeded.count; i++)
            commit(self, (change){DEED, self->lesson_since,
                                  .deed = {writer, record->succeeded.items[i], 0, true}});
    }
}

/* Returns whether the learner has it all. */
static bool teach(copy *self)
{
    const gw_chain *chain = &self->replica.chain;
    if (self->lesson_term != chain->term || self->lesson_since != chain->learning_since) {
        self->lesson_term = chain->term;
        self->lesson_since = chain->learning_since;
        self->awaited = self->next_piece = 0;
        teach_writers(self);
    }
    if (self->replica.acked < self->awaited)
        return false;
    if (self->next_piece == CELLS)
        return true;
    uint32_t piece = self->next_piece++;
    self->awaited = commit(self, (change){PIECE, self->lesson_since, .call = {.cell = piece},
                                          .piece = self->cells[piece]});
    return false;
}

void server_tick(uint32_t id)
{
    for (copy *self = servers[id].copies; self < servers[id].copies + TABLETS; self++) {
        gw_replica *replica = &self->replica;
        if (gw_replica_is_primary(replica) &&
            (replica->chain.heir ? replica->acked == replica->last
                                 : replica->chain.learning_since && teach(self)))
            post((letter){READY, id, STORE, number_of(self), .chain = replica->chain});
        gw_replica_tick(replica, now_on(self));
        act(self);
    }
}

void server_hear(const letter *come)
{
    copy *copies = servers[come->to].copies;
    copy *self = &copies[come->tablet];
    for (size_t i = 0; come->kind == MAP && i < TABLETS; i++) {
        adopt(&copies[i], &come->chains[i]);
        serve_waiting(&copies[i]);
    }
    if (come->kind == CALL || come->message.content)
        adopt(self, &come->chain);
    if (come->kind == CALL)
        sim_require_memory(GW_PUSH(self->calls, *come));
    if (come->kind == CHAIN && gw_replica_receive(&self->replica, &come->message, now_on(self)) &&
        come->message.content) {
        change effect;
        memcpy(&effect, ((const gw_blob *)come->message.content)->bytes, sizeof effect);
        bring_about(self, &effect);
    }
    tempt_fate(come->to);
    serve_waiting(self);
}

void servers_end(void)
{
    for (size_t id = 0; id < NODES; id++) {
        for (copy *self = servers[id].copies; self < servers[id].copies + TABLETS; self++) {
            gw_replica_clear(&self->replica);
            gw_writers_clear(&self->writers);
            GW_CLEAR(self->calls);
            GW_CLEAR(self->answers);
        }
    }
    memset(servers, 0, sizeof servers);
}

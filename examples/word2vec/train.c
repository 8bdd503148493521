/* Skip-gram with negative sampling. Both tables are on the stock servers, and the workers train
 * them asynchronously. The one that is the result has the words for its keys; the other has ids.
 *
 *     gradwire run --servers 2 --workers 2 -- word2vec [SEED [EPOCHS [TEXT [WORDNET]]]] */
#include "samples.h"
#include "score.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { WIDTH = 64, NEGATIVES = 5, BATCH = 1024, REPORTS = 5 };

typedef struct model {
    gw_value *words, *contexts;
    gw_optimizer *adagrad;
    gw_args spellings; /* the key of each word */
    gw_value *noise;
    uint64_t seed;          /* this worker's own */
    int64_t steps, resumed; /* this worker's so far, and those of them that a checkpoint has */
} model;

static gw_value *spell(gw_scope *scope, const model *net, const int32_t *numbers, int64_t count)
{
    gw_value *keys[BATCH];
    for (int64_t i = 0; numbers && i < count; i++)
        keys[i] = net->spellings.items[numbers[i]];
    return numbers ? gw_list(scope, (gw_args){(size_t)count, keys}) : NULL;
}

/* Tells each word's true neighbour from words drawn at random. Returns the summed loss. */
static double train_step(gw_scope *scope, const model *net, gw_value *pairs)
{
    gw_scope *step = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.record_gradients = true));
    int64_t count = gw_size(step, pairs, 0);
    const int32_t *centres = gw_tensor_data(step, gw_select(step, pairs, 1, 0), GW_I32);
    gw_future *words = gw_lookup_async(step, net->words, spell(step, net, centres, count), NULL);

    gw_generator *random = gw_generator_create(step, net->seed + (uint64_t)net->steps);
    gw_value *draws =
        gw_randint(step, random, GW_SHAPE(count * NEGATIVES), 0, gw_size(step, net->noise, 0));
    gw_value *strangers =
        gw_view(step, gw_index_select(step, net->noise, 0, draws), GW_SHAPE(count, NEGATIVES));
    gw_value *ids = gw_cat(step, 1, GW_ARGS(gw_slice(step, pairs, 1, 1, 2), strangers));
    gw_value *contexts = gw_lookup(step, net->contexts, ids, NULL);

    gw_value *products = gw_mul(step, contexts, gw_unsqueeze(step, gw_wait(step, words), 1));
    gw_value *truth =
        gw_expand(step, gw_eye(step, GW_F32, 1, 1 + NEGATIVES), GW_SHAPE(count, 1 + NEGATIVES));
    gw_value *loss = gw_binary_cross_entropy_with_logits(
        step, gw_sum_along(step, products, 2, false), truth, GW_SUM);
    gw_backward(step, loss);
    gw_optimizer_step(step, net->adagrad); /* sends only the rows that were used */
    double total = gw_as_float(step, loss);
    gw_record_scalar(step, "train/loss", net->steps, total / (double)count);
    gw_scope_return(step, scope, NULL);
    return total;
}

static double seconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void train_epoch(gw_scope *scope, gw_node *node, model *net, gw_value *pairs, int64_t epoch)
{
    int64_t count = gw_size(scope, pairs, 0);
    for (int64_t part = 1, at = 0; part <= REPORTS; part++) {
        double start = seconds();
        double loss = 0;
        int64_t done = 0;
        for (; at < count * part / REPORTS && gw_scope_status(scope) == GW_OK; at += BATCH) {
            if (++net->steps <= net->resumed)
                continue;
            gw_scope *batch = gw_scope_nest(scope, NULL);
            gw_value *some = gw_slice(batch, pairs, 0, at, at + BATCH);
            loss += train_step(batch, net, some);
            done += gw_size(batch, some, 0);
            gw_scope_return(batch, scope, NULL);
        }
        if (done && gw_node_rank(node) == 0 && gw_scope_status(scope) == GW_OK)
            printf("epoch %" PRId64 "  %3" PRId64 "%%  loss %.4f  %.0f pairs/s\n", epoch,
                   100 * part / REPORTS, loss / (double)done,
                   (double)(done * gw_node_count(node, GW_ROLE_WORKER)) / (seconds() - start));
    }
}

static gw_value *list_words(gw_scope *scope, const text *corpus)
{
    gw_value **keys = allocate(scope, (size_t)corpus->word_count, sizeof(gw_value *));
    for (int32_t i = 0; keys && i < corpus->word_count; i++)
        keys[i] = gw_string(scope, corpus->words[i].letters);
    gw_value *list = keys ? gw_list(scope, (gw_args){(size_t)corpus->word_count, keys}) : NULL;
    free(keys);
    return list;
}

static void report(gw_scope *scope, const text *corpus, const model *net, gw_value *synonyms,
                   gw_generator *random)
{
    gw_value *vectors = gw_lookup(scope, net->words, gw_list(scope, net->spellings),
                                  &GW_LOOKUP_OPTIONS(.read_only = true));
    vectors = gw_div(scope, vectors, gw_norm_along(scope, vectors, 2, 1, true));
    print_neighbours(scope, corpus, vectors);
    double auc = synonym_auc(scope, vectors, synonyms, random);
    if (gw_size(scope, synonyms, 0) > 1)
        printf("synonym AUC %.4f\n", auc);
    else if (gw_scope_status(scope) == GW_OK)
        puts("no score: the text has too few of WordNet's synonyms");
}

/* With no deadline, since the slowest may be far behind. */
static void wait_for_all(gw_scope *scope)
{
    gw_scope *waiting = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = GW_TIMEOUT_NONE));
    gw_barrier(waiting, gw_nil(waiting));
    gw_scope_return(waiting, scope, NULL);
}

static gw_status work(gw_node *node, uint64_t seed, int64_t epochs, const char *place,
                      const char *wordnet)
{
    gw_scope *scope = gw_scope_begin(node, NULL);
    int rank = gw_node_rank(node);
    int workers = gw_node_count(node, GW_ROLE_WORKER);
    text corpus = read_text(scope, place);
    gw_value *synonyms = rank == 0 ? read_synonyms(scope, &corpus, wordnet) : NULL;

    model net = {.adagrad = gw_optimizer_create(scope, &GW_ADAGRAD(.learning_rate = 0.2))};
    net.words =
        gw_table(scope, "words",
                 &GW_TABLE_OPTIONS(.width = WIDTH, .string_keys = true, .spread = 0.5 / WIDTH,
                                   .seed = seed, .optimizer = net.adagrad));
    net.contexts =
        gw_table(scope, "contexts", &GW_TABLE_OPTIONS(.width = WIDTH, .optimizer = net.adagrad));
    net.spellings = gw_items(scope, list_words(scope, &corpus));
    net.noise = noise_words(scope, &corpus);
    if (rank == 0 && gw_scope_status(scope) == GW_OK)
        printf("training on %" PRId64 " tokens of %" PRId32 " words; servers: %d, workers: %d\n",
               corpus.token_count, corpus.word_count, gw_node_count(node, GW_ROLE_SERVER), workers);

    /* After a restore, the count of steps says where to go on. All read it before any adds to it.
     */
    int64_t done = (int64_t)gw_optimizer_get(scope, net.adagrad, "steps");
    net.resumed = (done + workers - 1) / workers;
    net.seed = (seed * (uint64_t)workers + (uint64_t)rank) << 32;
    wait_for_all(scope);
    if (rank == 0 && done)
        printf("resuming after %" PRId64 " steps\n", done);

    gw_generator *shared = gw_generator_create(scope, seed); /* the same draws on every worker */
    for (int64_t epoch = 1; epoch <= epochs && gw_scope_status(scope) == GW_OK; epoch++) {
        gw_scope *pass = gw_scope_nest(scope, NULL);
        train_epoch(pass, node, &net, draw_pairs(pass, &corpus, shared, rank, workers), epoch);
        gw_scope_return(pass, scope, NULL);
    }
    wait_for_all(scope);
    if (rank == 0 && gw_scope_status(scope) == GW_OK)
        report(scope, &corpus, &net, synonyms, shared);
    free_text(&corpus);
    return gw_scope_end(scope);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    gw_node *node = gw_node_create(NULL);
    gw_status status = gw_node_join(node);
    if (status == GW_OK)
        status =
            work(node, argc > 1 ? strtoull(argv[1], NULL, 10) : 1,
                 argc > 2 ? strtoll(argv[2], NULL, 10) : 1,
                 argc > 3 && *argv[3] ? argv[3] : DEBIAN_TEXT, argc > 4 ? argv[4] : DEBIAN_WORDNET);
    if (status != GW_OK)
        fprintf(stderr, "%s\n", gw_last_error());
    gw_node_close(node);
    return status == GW_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

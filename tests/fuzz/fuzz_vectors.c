/* Word vectors, as text or binary and perhaps gzipped, and the same bytes as a vocabulary. */
#include "io/formats/vectors.h"
#include "io/formats/words.h"
#include "io/gzip.h"
#include "tests/fuzz/files.h"

/* Gives its words and then its values, or NULL. */
static const gw_gathered *read_in_steps(gw_scope *scope, const char *bytes, size_t length,
                                        size_t step)
{
    gw_gathered *words = gw_gathered_create(scope, 1 << 20);
    gw_gathered *values = gw_gathered_create(scope, 1 << 20);
    gw_vector_reader reader = {.words = gw_gathering_sink(words),
                               .values = gw_gathering_sink(values)};
    gw_gunzip *gunzip = gw_gunzip_create(scope, gw_vector_reader_sink(&reader));
    for (size_t at = 0; at < length; at += step)
        gw_sink_write(scope, gw_gunzip_sink(gunzip), bytes + at, gw_smaller(step, length - at));
    gw_gunzip_finish(scope, gunzip);
    gw_vector_reader_finish(scope, &reader);
    if (!gw_ok(scope))
        return NULL;
    require(values->bytes.count == reader.rows * reader.width * sizeof(float));
    words->limit = SIZE_MAX;
    gw_sink_write(scope, gw_gathering_sink(words), values->bytes.items, values->bytes.count);
    return words;
}

bool feed(const char *bytes, size_t length)
{
    gw_scope scopes[3] = {0};
    const gw_gathered *whole = read_in_steps(&scopes[0], bytes, length, length);
    const gw_gathered *dripped = read_in_steps(&scopes[1], bytes, length, 3);
    require(!whole == !dripped);
    require(!whole || (whole->bytes.count == dripped->bytes.count &&
                       !memcmp(whole->bytes.items, dripped->bytes.items, whole->bytes.count)));
    gw_words_of(&scopes[2], (gw_text_span){bytes, bytes + length});
    conclude(&scopes[2]);
    conclude(&scopes[1]);
    return conclude(&scopes[0]);
}

void make_seeds(seed_sink *add_seed)
{
    const char *texts[] = {"\uFEFF2 2\r\na 1 -2e3 \r\n\r\nb\t0,5\t4", ". . . 1\nb 2\n",
                           "2 1\na \1\2\3\4\nb \5\6\7\10"};
    for (size_t i = 0; i < GW_COUNT_OF(texts); i++)
        add_seed(texts[i], strlen(texts[i]));
}

#include "client/transfer/transfer.h"

#include "base/options.h"
#include "base/text.h"

enum { BYTES_AT_ONCE = 4 << 20 };

static void prepare(gw_scope *scope, gw_transfer *transfer)
{
    gw_value *vocabulary = transfer->options.vocabulary;
    if (!transfer->uri || !*transfer->uri)
        gw_fail(scope, GW_ERR_INVALID, "no path or URI was given");
    if ((unsigned)transfer->options.format > GW_FORMAT_GLOVE)
        gw_fail(scope, GW_ERR_INVALID, "there is no format %d", (int)transfer->options.format);
    if (gw_kind_of(vocabulary) != GW_NIL && gw_ok(scope)) {
        if (gw_value_expect(scope, vocabulary, GW_LIST))
            gw_keys_read(scope, (gw_value *)gw_keys_pack(scope, vocabulary, &(gw_layout){0}),
                         &transfer->vocabulary);
        gw_error_locate(&scope->error, "the vocabulary");
    }
    gw_directory_await_restore(scope);
    gw_listing found = gw_listing_await(scope, transfer->name);
    transfer->terms = found.maker ? NULL : found.terms;
}

gw_value *gw_transfer_run(gw_scope *scope, gw_transfer transfer, const gw_file_options *options,
                          gw_transfer_work *work)
{
    transfer.options = GW_FILE_OPTIONS();
    if (!gw_node_of(scope) ||
        !gw_options_read(&transfer.options, options, "GW_FILE_OPTIONS", &scope->error) ||
        !gw_text_check_name(transfer.name, GW_MAX_PARAMETER_NAME, "parameter", &scope->error))
        return NULL;
    gw_scope moving;
    gw_scope_init_child(&moving, scope);
    gw_scope_make_plain(&moving);
    prepare(&moving, &transfer);
    gw_value *result = gw_ok(&moving) ? work(&moving, &transfer) : NULL;
    if (transfer.uri && *transfer.uri)
        gw_error_locate(&moving.error, "%s", transfer.uri);
    return gw_scope_leave_child(&moving, scope, result);
}

void gw_transfer_tell(const gw_transfer *transfer, const char *stage, size_t done, size_t total)
{
    if (transfer->options.progress)
        transfer->options.progress(stage, (int64_t)done, (int64_t)total, transfer->options.data);
}

size_t gw_rows_at_once(size_t width)
{
    return BYTES_AT_ONCE / (sizeof(float) * width + sizeof(int64_t)) + 1;
}

int64_t *gw_count_up(gw_scope *scope, size_t count)
{
    int64_t *numbers = gw_scope_allocate(scope, count + 1, sizeof *numbers);
    for (size_t i = 0; numbers && i < count; i++)
        numbers[i] = (int64_t)i;
    return numbers;
}

/* With the vocabulary first, a word that is in it has its first place there. */
int64_t *gw_find_words(gw_scope *scope, const gw_keys *words, const gw_keys *vocabulary)
{
    gw_keys both = {.count = vocabulary->count + words->count};
    both.texts = gw_scope_allocate(scope, both.count + 1, sizeof(char *));
    for (size_t i = 0; both.texts && i < both.count; i++)
        both.texts[i] =
            i < vocabulary->count ? vocabulary->texts[i] : words->texts[i - vocabulary->count];
    gw_distinct distinct;
    if (!both.texts || !gw_keys_distinct(scope, &both, &distinct))
        return NULL;
    int64_t *places = (int64_t *)gw_elements(distinct.places) + vocabulary->count;
    for (size_t i = 0; i < words->count; i++) {
        uint32_t first = distinct.firsts[places[i]];
        places[i] = first < vocabulary->count ? (int64_t)first : -1;
    }
    return places;
}

gw_value *gw_keys_slice(gw_scope *scope, const gw_keys *keys, size_t first, size_t end)
{
    uint32_t *positions = gw_scope_allocate(scope, end - first, sizeof *positions);
    for (size_t i = first; positions && i < end; i++)
        positions[i - first] = (uint32_t)i;
    return positions ? (gw_value *)gw_keys_pick(scope, keys, positions, end - first) : NULL;
}

#include "train/terms.h"

#include "base/text.h"
#include "train/optimizer.h"
#include "train/parts.h"

#include <inttypes.h>
#include <math.h>

enum {
    USUAL_BLOCK_BYTES = 1 << 20, /* it stays in the cache from its arrival to its reply */
    LARGEST_BLOCK_BYTES = 4 << 20,
    FEWEST_SHARDS = 64,
    SHARDS_A_SERVER = 16,
    MOST_SERVERS = 4096,
    LEAST_TABLE_BYTES = 1 << 20,
};

#define FIELD(name, member) name, offsetof(gw_terms, member)

/* Each is an int64_t or a double. */
typedef struct term {
    const char *name;
    size_t offset;
    enum { WHOLE, REAL, OF_PLACE, OF_JOB } type;
    double low, high;
} term;

static const term table[] = {
    {FIELD("consistency", consistency), WHOLE, 0, GW_BOUNDED_STALENESS},
    {FIELD("staleness", staleness), WHOLE, 0, 1e9},
    {FIELD("string_keys", string_keys), WHOLE, 0, 1},
    {FIELD("normal", recipe.is_normal), WHOLE, 0, 1},
    {FIELD("mean", recipe.mean), REAL, -1e30, 1e30},
    {FIELD("spread", recipe.spread), REAL, 0, 1e30},
    {FIELD("seed", recipe.seed), WHOLE, -0x1p63, 0x1p63},
    {FIELD("admit_after", admit_after), WHOLE, 0, 1e6},
    {FIELD("max_age", max_age), WHOLE, 0, 5e8},
    {FIELD("max_bytes", max_bytes), WHOLE, 0, 0x1p63},
    {FIELD("wire", wire), WHOLE, 0, GW_DTYPE_COUNT - 1},
    {FIELD("id", id), OF_JOB, 0, 0x1p63},
    {FIELD("restored", is_restored), OF_JOB, 0, 1},
    {FIELD("pinned", is_pinned), OF_PLACE, 0, 1},
    {FIELD("block", block), OF_PLACE, 0, 0x1p40},
    {FIELD("shards", shards), OF_PLACE, 0, MOST_SERVERS *SHARDS_A_SERVER},
};

#define EACH_TERM(each)                                                                            \
    for (const term *each = table; /* NOLINT(bugprone-macro-parentheses) */                        \
         (each) < table + GW_COUNT_OF(table); (each)++)

static void *field_of(const gw_terms *terms, const term *which)
{
    return (char *)terms + which->offset;
}

static double number_of(const gw_terms *terms, const term *which)
{
    const void *field = field_of(terms, which);
    return which->type == REAL ? *(const double *)field : (double)*(const int64_t *)field;
}

static void destroy(void *self)
{
    GW_CLEAR(((gw_terms *)self)->servers);
}

gw_terms *gw_terms_create(gw_scope *scope, const char *name)
{
    gw_terms *terms =
        gw_ok(scope) && gw_text_check_name(name, GW_MAX_PARAMETER_NAME, "parameter", &scope->error)
            ? gw_scope_create(scope, sizeof *terms, destroy)
            : NULL;
    if (terms)
        gw_text_copy(terms->name, sizeof terms->name, name);
    return terms;
}

static void check_table(gw_scope *scope, const gw_terms *terms)
{
    const gw_layout *layout = &terms->layout;
    if (layout->dtype != GW_F32 || layout->rank != 2)
        gw_fail(scope, GW_ERR_INVALID, "a table cannot be %s", GW_SHOW(layout));
    else if (layout->dims[1] < 1 || layout->dims[1] > GW_MAX_TABLE_WIDTH)
        gw_fail(scope, layout->dims[1] < 1 ? GW_ERR_INVALID : GW_ERR_LIMIT,
                "width must be from 1 to %d, not %" PRId64, GW_MAX_TABLE_WIDTH, layout->dims[1]);
    if (terms->wire != GW_F32 && terms->wire != GW_F16 && terms->wire != GW_BF16)
        gw_fail(scope, GW_ERR_INVALID, "wire must be f32, f16 or bf16, not %s",
                gw_dtype_name((gw_dtype)terms->wire));
    if (terms->max_bytes && terms->max_bytes < LEAST_TABLE_BYTES)
        gw_fail(scope, GW_ERR_INVALID, "max_bytes must be 0 or at least 1 MiB, not %" PRId64,
                terms->max_bytes);
}

bool gw_terms_check(gw_scope *scope, const gw_terms *terms)
{
    EACH_TERM (each) {
        double number = number_of(terms, each);
        if (!(number >= each->low && number <= each->high))
            return gw_fail(scope, GW_ERR_INVALID, "%s must be from %g to %g, not %.15g", each->name,
                           each->low, each->high, number);
    }
    if (terms->staleness && terms->consistency != GW_BOUNDED_STALENESS)
        gw_fail(scope, GW_ERR_INVALID, "staleness needs GW_BOUNDED_STALENESS");
    if (gw_is_table(terms))
        check_table(scope, terms);
    else if (terms->layout.dtype != GW_F32 && terms->layout.dtype != GW_F64)
        gw_fail(scope, GW_ERR_INVALID, "it must be f32 or f64, not %s", GW_SHOW(&terms->layout));
    else
        gw_layout_count(scope, &terms->layout, &(size_t){0});
    return gw_ok(scope);
}

bool gw_terms_allow(gw_scope *scope, const gw_terms *terms, const gw_optimizer_options *settings)
{
    if (gw_is_table(terms) && (!gw_optimizer_skips_rows(settings) || settings->weight_decay != 0))
        gw_fail(scope, GW_ERR_INVALID,
                "%s with these settings would change every row in each step; a table takes either "
                "Adagrad, SparseAdam, FTRL or SGD, with no momentum or weight_decay",
                gw_algorithm_name(settings->algorithm));
    if (settings->algorithm == GW_ALGORITHM_ROW_ADAGRAD)
        gw_check_whole_rows(scope, terms, "row-wise Adagrad");
    return gw_ok(scope);
}

bool gw_terms_match(gw_scope *scope, const gw_terms *existing, const gw_terms *given, bool is_whole)
{
    if (gw_is_table(existing) != gw_is_table(given))
        gw_fail(scope, GW_ERR_INVALID, "it exists as a %s",
                gw_is_table(existing) ? "table: see gw_table" : "dense one: see gw_parameter");
    else if (is_whole && gw_is_table(given) && !gw_layout_equal(&existing->layout, &given->layout))
        gw_fail(scope, GW_ERR_INVALID, "it exists with width %" PRId64 ", not %" PRId64,
                existing->layout.dims[1], given->layout.dims[1]);
    else if (is_whole && !gw_layout_equal(&existing->layout, &given->layout))
        gw_fail(scope, GW_ERR_INVALID, "it exists as %s, not %s", GW_SHOW(&existing->layout),
                GW_SHOW(&given->layout));
    EACH_TERM (each) {
        const int64_t *has = field_of(existing, each);
        const int64_t *wanted = field_of(given, each);
        if (each->type >= OF_PLACE || (!is_whole && number_of(given, each) == 0))
            continue;
        if (each->type == WHOLE && *has != *wanted)
            gw_fail(scope, GW_ERR_INVALID, "it exists with %s %" PRId64 ", not %" PRId64,
                    each->name, *has, *wanted);
        else if (number_of(existing, each) != number_of(given, each))
            gw_fail(scope, GW_ERR_INVALID, "it exists with %s %.15g, not %.15g", each->name,
                    number_of(existing, each), number_of(given, each));
    }
    return gw_ok(scope);
}

/* Whole rows, unless one would be too large. */
static size_t choose_block(const gw_layout *layout)
{
    size_t size = gw_dtype_size(layout->dtype);
    size_t row = gw_row_size(layout);
    size_t usual = USUAL_BLOCK_BYTES / size;
    if (!row || row * size > LARGEST_BLOCK_BYTES)
        return usual;
    return row < usual ? usual - usual % row : row;
}

void gw_terms_place(gw_terms *terms, int64_t id)
{
    size_t servers = terms->servers.count = gw_smaller(terms->servers.count, MOST_SERVERS);
    terms->id = id;
    if (gw_is_table(terms))
        terms->shards =
            (int64_t)(servers * SHARDS_A_SERVER > FEWEST_SHARDS ? servers * SHARDS_A_SERVER
                                                                : FEWEST_SHARDS);
    else if (!terms->block)
        terms->block =
            terms->is_pinned ? GW_MAX_TENSOR_BYTES : (int64_t)choose_block(&terms->layout);
    terms->servers.count = gw_smaller(servers, gw_part_count(terms));
}

/* Zeros are left out, as an optimizer's are. */
static gw_value *to_map(gw_scope *scope, const gw_terms *terms, bool is_for_this_job)
{
    gw_row items = {.scope = scope};
    gw_row servers = {.scope = scope};
    gw_row_put(&items, "name", gw_string(scope, terms->name));
    gw_row_put(&items, "dtype", gw_int(scope, terms->layout.dtype));
    gw_row_put(&items, "shape", gw_shape_to_list(scope, gw_layout_shape(&terms->layout)));
    for (size_t i = 0; i < terms->servers.count; i++)
        gw_row_add(&servers, gw_int(scope, terms->servers.items[i]));
    if (is_for_this_job)
        gw_row_put(&items, "servers", gw_list(scope, gw_row_args(&servers)));
    EACH_TERM (each) {
        if (number_of(terms, each) != 0 && (is_for_this_job || each->type != OF_JOB))
            gw_row_put(&items, each->name,
                       each->type == REAL ? gw_float(scope, number_of(terms, each))
                                          : gw_int(scope, *(int64_t *)field_of(terms, each)));
    }
    return gw_map(scope, gw_row_args(&items));
}

gw_value *gw_terms_to_map(gw_scope *scope, const gw_terms *terms)
{
    return to_map(scope, terms, true);
}

gw_value *gw_terms_to_stored(gw_scope *scope, const gw_terms *terms)
{
    return to_map(scope, terms, false);
}

static void read_servers(gw_scope *scope, gw_terms *terms, gw_args ids)
{
    for (size_t i = 0; i < ids.count; i++) {
        if (!GW_PUSH(terms->servers, (uint32_t)gw_int_arg(scope, ids, i, 1, UINT32_MAX)))
            gw_scope_no_memory(scope);
    }
}

static void read_term(gw_scope *scope, gw_terms *terms, const char *name, gw_value *value)
{
    const term *which = table;
    while (which < table + GW_COUNT_OF(table) && strcmp(which->name, name) != 0)
        which++;
    if (which < table + GW_COUNT_OF(table) && which->type == REAL)
        *(double *)field_of(terms, which) = gw_as_float(scope, value);
    else if (which < table + GW_COUNT_OF(table))
        *(int64_t *)field_of(terms, which) = gw_as_int(scope, value);
    else if (strcmp(name, "dtype") == 0)
        terms->layout.dtype = (gw_dtype)gw_int_arg(scope, GW_ARGS(value), 0, 0, GW_DTYPE_COUNT - 1);
    else if (strcmp(name, "shape") == 0)
        gw_layout_read_shape(scope, &terms->layout, gw_items(scope, value));
    else if (strcmp(name, "servers") == 0)
        read_servers(scope, terms, gw_items(scope, value));
    else if (strcmp(name, "name") != 0)
        gw_fail(scope, GW_ERR_INVALID, "this version knows no such term");
    gw_error_locate(&scope->error, "%s", name);
}

static gw_terms *from_map(gw_scope *scope, const gw_value *map)
{
    gw_terms *terms = gw_terms_create(scope, gw_as_string(scope, gw_get(scope, map, "name")));
    gw_args items = gw_items(scope, map);
    for (size_t i = 0; terms && i < items.count && gw_ok(scope); i += 2)
        read_term(scope, terms, gw_string_arg(scope, items, i), items.items[i + 1]);
    return terms && gw_ok(scope) && gw_terms_check(scope, terms) ? terms : NULL;
}

gw_terms *gw_terms_from_stored(gw_scope *scope, const gw_value *map)
{
    gw_terms *terms = from_map(scope, map);
    if (terms && (terms->id || !(gw_is_table(terms) ? terms->shards : terms->block)))
        gw_fail(scope, GW_ERR_INVALID, "stored terms have a block or shards, and no id");
    return gw_ok(scope) ? terms : NULL;
}

gw_terms *gw_terms_from_map(gw_scope *scope, const gw_value *map)
{
    gw_terms *terms = from_map(scope, map);
    if (!terms)
        return NULL;
    size_t servers = terms->servers.count;
    if (terms->id <= UINT32_MAX || !servers ||
        (gw_is_table(terms) ? (size_t)terms->shards < servers : !terms->block))
        gw_fail(scope, GW_ERR_INVALID,
                "the terms need an id of over 32 bits, servers, and a block or a shard for each");
    return gw_ok(scope) ? terms : NULL;
}

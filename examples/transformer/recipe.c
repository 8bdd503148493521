#include "recipe.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TEXT = 64 << 20 };

gw_value *read_passages(gw_scope *scope, const char *path)
{
    static char bytes[MOST_TEXT];
    FILE *file = fopen(path, "rb");
    int64_t count = file ? (int64_t)fread(bytes, 1, sizeof bytes, file) : 0;
    if (!file || ferror(file))
        gw_fail(scope, GW_ERR_IO, "cannot read %s: %s", path, strerror(errno));
    if (file)
        fclose(file);
    if (count <= LENGTH)
        return gw_fail(scope, GW_ERR_INVALID, "%s needs more than %d bytes", path, LENGTH);
    return gw_as_strided(scope, gw_tensor_from(scope, GW_U8, GW_SHAPE(count), bytes),
                         GW_SHAPE(count - LENGTH, LENGTH + 1), GW_SHAPE(1, 1), 0);
}

gw_value *draw_batch(gw_scope *scope, gw_value *passages, gw_generator *random)
{
    gw_value *picks = gw_randint(scope, random, GW_SHAPE(BATCH), 0, gw_size(scope, passages, 0));
    return gw_index_select(scope, passages, 0, picks);
}

gw_optimizer *make_optimizer(gw_scope *scope, int64_t steps)
{
    return gw_optimizer_create(scope,
                               &GW_ADAMW(.learning_rate = 3e-3, .warmup_steps = steps / 20,
                                         .schedule = GW_SCHEDULE_COSINE, .total_steps = steps));
}

void report(gw_scope *scope, int64_t step, int64_t steps, double loss, double norm)
{
    if (gw_scope_status(scope) == GW_OK && (step == 1 || step == steps || step % 50 == 0))
        printf("step %" PRId64 "  loss %.5f  gradient norm %.4f\n", step, loss, norm);
    fflush(stdout);
}

int64_t count_argument(int argc, char **argv, int index, int64_t usual)
{
    char *end = "";
    int64_t count = index < argc ? strtoll(argv[index], &end, 10) : usual;
    return *end || count < 1 || count > INT32_MAX ? 0 : count;
}

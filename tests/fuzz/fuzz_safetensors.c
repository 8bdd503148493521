#include "io/formats/safetensors.h"
#include "tests/fuzz/files.h"

bool feed(const char *bytes, size_t length)
{
    gw_scope scope = {0};
    gw_stored_arrays arrays = gw_safetensors_read(&scope, as_file(&scope, bytes, length));
    for (size_t i = 0; i < arrays.count; i++)
        read_every_way(&scope, &arrays.items[i]);
    return conclude(&scope);
}

void make_seeds(seed_sink *add_seed)
{
    gw_stored_array arrays[] = {{"scalar", .layout = {.dtype = GW_F64}},
                                {"empty", .layout = {GW_I32, GW_DEVICE_CPU, 2, {3, 0}}},
                                {"rows", .layout = {GW_BF16, GW_DEVICE_CPU, 2, {2, 2}}}};
    gw_scope scope = {0};
    gw_gathered *file = gw_gathered_create(&scope, SIZE_MAX);
    gw_safetensors_write_header(&scope, gw_gathering_sink(file),
                                (gw_stored_arrays){GW_COUNT_OF(arrays), arrays});
    gw_sink_write(&scope, gw_gathering_sink(file), "0123456789abcdef", 16);
    add_seed(file->bytes.items, file->bytes.count);
    require(conclude(&scope));
}

#include "io/formats/npy.h"
#include "tests/fuzz/files.h"

bool feed(const char *bytes, size_t length)
{
    gw_scope scope = {0};
    gw_stored_array array = gw_npy_read(&scope, as_file(&scope, bytes, length));
    read_every_way(&scope, &array);
    return conclude(&scope);
}

void make_seeds(seed_sink *add_seed)
{
    const char turned[] =
        "\x93NUMPY\2\0\x35\0\0\0{'descr':'>f2','fortran_order':True,'shape':(2L,2L,)}12345678";
    add_seed(turned, sizeof turned - 1);
    gw_scope scope = {0};
    gw_gathered *file = gw_gathered_create(&scope, SIZE_MAX);
    gw_npy_write_header(&scope, gw_gathering_sink(file),
                        &(gw_layout){GW_F32, GW_DEVICE_CPU, 2, {3, 1}});
    gw_sink_write(&scope, gw_gathering_sink(file), (float[]){1, 2, 3}, 3 * sizeof(float));
    add_seed(file->bytes.items, file->bytes.count);
    require(conclude(&scope));
}

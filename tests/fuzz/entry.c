/* What libFuzzer calls. */
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    feed((const char *)bytes, length);
    return 0;
}

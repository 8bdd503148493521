#include "base/copy.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>

enum { LINE = 64, LOOKAHEAD = 16 * LINE };

static inline void copy(char *to, const char *from, size_t length, bool bypasses_cache)
{
    size_t at = -(uintptr_t)to % LINE < length ? -(uintptr_t)to % LINE : length;
    memcpy(to, from, at);
    for (; length - at >= LINE; at += LINE) {
        if (length - at > LOOKAHEAD)
            __builtin_prefetch(from + at + LOOKAHEAD);
        for (size_t i = 0; i < LINE / sizeof(__m128i); i++) {
            __m128i bytes = _mm_loadu_si128((const __m128i *)(from + at) + i);
            if (bypasses_cache)
                _mm_stream_si128((__m128i *)(to + at) + i, bytes);
            else
                _mm_store_si128((__m128i *)(to + at) + i, bytes);
        }
    }
    memcpy(to + at, from + at, length - at);
    if (bypasses_cache)
        _mm_sfence();
}
#else
static inline void copy(char *to, const char *from, size_t length, bool bypasses_cache)
{
    (void)bypasses_cache;
    memcpy(to, from, length);
}
#endif

void gw_copy_from_memory(char *to, const char *from, size_t length)
{
    copy(to, from, length, false);
}

void gw_copy_to_memory(char *to, const char *from, size_t length)
{
    copy(to, from, length, true);
}

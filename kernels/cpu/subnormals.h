/* Around an optimizer's loops. The moments of a weight whose gradient stays 0 decay into subnormal
 * numbers, on which x86 is many times slower. They are too small to move any weight, so they become
 * 0. */
#pragma once

#ifdef __x86_64__
#include <pmmintrin.h>

static inline unsigned gw_flush_subnormals(void)
{
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    return mode;
}

static inline void gw_restore_subnormals(unsigned mode)
{
    _mm_setcsr(mode);
}
#else
static inline unsigned gw_flush_subnormals(void)
{
    return 0;
}

static inline void gw_restore_subnormals(unsigned mode)
{
    (void)mode;
}
#endif

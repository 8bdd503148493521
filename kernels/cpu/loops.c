/* The build compiles this once for each GW_CPU_PATH, with that path's instruction set. */
#include "kernels/cpu/loops.h"

#include <math.h>
#include <string.h>

enum { LANES = 16, SUM_BLOCK = 1024 };

/* e to the x for x <= 0, within 2 ulp, and 0 below -87. Unlike libm's it vectorises. */
static inline float exp_of_negative(float x)
{
    const float rounder = 0x1.8p23F; /* adding it leaves the nearest integer in the low bits */
    float shifted = x * 1.44269504F + rounder;
    float power = shifted - rounder;
    /* ln 2 in two parts, of which the first multiplies exactly. */
    float r = x - power * 0.693359375F + power * 2.12194440e-4F;
    float series = 1.0F / 720 + r * (1.0F / 5040);
    series = 1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * series));
    series = 1 + r * (1 + r * (0.5F + r * series));

    uint32_t bits;
    float two_to_power;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 127) << 23;
    memcpy(&two_to_power, &bits, sizeof bits);
    return x < -87 ? 0 : series * two_to_power;
}

#define REAL float
#define TYPED(name) name##_f32
#define SQRT sqrtf
#define EXP exp_of_negative
#include "kernels/cpu/typed_loops.h"

#define REAL double
#define TYPED(name) name##_f64
#define SQRT sqrt
#define EXP exp
#include "kernels/cpu/typed_loops.h"

#define DEFINE_PATH(name) const gw_cpu_path gw_cpu_path_##name = {#name, &loops_f32, &loops_f64};
#define DEFINE_EXPANDED_PATH(name) DEFINE_PATH(name)
DEFINE_EXPANDED_PATH(GW_CPU_PATH)

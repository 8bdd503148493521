/* The functions that the op table's formulas use. Those of floats are plain arithmetic, which
 * vectorises and gives the same bits everywhere, as libm's do not. */
#pragma once

#include "kernels/dtype.h"

#include <math.h>

/* e to the x is the result times 2 to the `power`. */
GW_INLINE float gw_exp_reduced(float x, int32_t *power)
{
    const float rounder = 0x1.8p23F; /* adding it leaves the nearest integer in the low bits */
    float shifted = x * 1.44269504F + rounder;
    float whole = shifted - rounder;
    *power = (int32_t)(gw_float_bits(shifted) - gw_float_bits(rounder));
    /* ln 2 in two parts, of which the first multiplies exactly. */
    float r = x - whole * 0.693359375F + whole * 2.12194440e-4F;
    float square = r * r;
    /* Taylor's series in two halves, which a processor can work on at once. */
    float high = 1.0F / 24 + r * (1.0F / 120) + square * (1.0F / 720 + r * (1.0F / 5040));
    return 1 + (r + square * (0.5F + r * (1.0F / 6) + square * high));
}

GW_INLINE float gw_power_of_two(int32_t power)
{
    return gw_bits_float(((uint32_t)power + 127) << 23);
}

GW_INLINE float gw_expf(float x)
{
    int32_t power;
    x = x < -104 ? -104 : x;
    float series = gw_exp_reduced(x > 89 ? 89 : x, &power);
    return series * gw_power_of_two(power >> 1) * gw_power_of_two(power - (power >> 1));
}

/* For x <= 0. It gives 0 in place of subnormal numbers, which would slow down all that follows. */
GW_INLINE float gw_decayf(float x)
{
    int32_t power;
    float series = gw_exp_reduced(x, &power);
    return x < -87 ? 0 : series * gw_power_of_two(power);
}

GW_INLINE float gw_logf(float x)
{
    bool is_subnormal = x < 0x1p-126F;
    uint32_t bits = gw_float_bits(is_subnormal ? x * 0x1p23F : x);
    int32_t power = (int32_t)(bits - gw_float_bits(0.70710678F)) >> 23;
    float rest = gw_bits_float(bits - ((uint32_t)power << 23)); /* near 1 */
    float s = (rest - 1) / (rest + 1);
    float square = s * s;
    float series = 2.0F / 3 + square * (2.0F / 5 + square * (2.0F / 7 + square * (2.0F / 9)));
    float whole = (float)(is_subnormal ? power - 23 : power);
    float result = whole * 0.693359375F + (2 * s + (s * square * series - whole * 2.12194440e-4F));
    result = x < INFINITY ? result : x;
    result = x < 0 ? NAN : result;
    return x == 0 ? -INFINITY : result;
}

GW_INLINE float gw_tanhf(float x)
{
    float square = x * x;
    float series = -17.0F / 315 + square * (62.0F / 2835 + square * (-1382.0F / 155925));
    series = x + x * square * (-1.0F / 3 + square * (2.0F / 15 + square * series));
    float decay = gw_decayf(-2 * fabsf(x));
    return square < 0.125F ? series : copysignf((1 - decay) / (1 + decay), x);
}

GW_INLINE float gw_normal_pdff(float x)
{
    return 0.39894228F * gw_decayf(-0.5F * x * x);
}

/* Abramowitz and Stegun's formula 26.2.17, which is within 7.5e-8. */
GW_INLINE float gw_normal_cdff(float x)
{
    float t = 1 / (1 + 0.2316419F * fabsf(x));
    float series = 1.781477937F + t * (-1.821255978F + t * 1.330274429F);
    float tail = gw_normal_pdff(x) * (t * (0.319381530F + t * (-0.356563782F + t * series)));
    return x < 0 ? tail : 1 - tail;
}

GW_INLINE double gw_normal_pdf(double x)
{
    return 0.3989422804014327 * exp(-0.5 * x * x);
}

GW_INLINE double gw_normal_cdf(double x)
{
    return 0.5 * erfc(-x * M_SQRT1_2);
}

GW_INLINE float gw_powf(float x, float y)
{
    if (y == 1)
        return x;
    return y == 2 ? x * x : powf(x, y);
}

GW_INLINE int64_t gw_integer_power(int64_t x, int64_t y)
{
    uint64_t result = y >= 0 || x == 1 || x == -1;
    for (uint64_t factor = (uint64_t)x, left = (uint64_t)y; left && result; left >>= 1) {
        result *= left & 1 ? factor : 1;
        factor *= factor;
    }
    return (int64_t)result;
}

GW_INLINE int64_t gw_integer_abs(int64_t x)
{
    return x < 0 ? (int64_t)(0 - (uint64_t)x) : x;
}

/* Rounds toward 0, and stops at the bounds. */
GW_INLINE int64_t gw_saturate(double x, int64_t low, int64_t high)
{
    if (x >= (double)high)
        return high;
    if (x <= (double)low)
        return low;
    return x != x ? 0 : (int64_t)x;
}

/* An integer that orders as the number does, with NaN last. */
GW_INLINE int64_t gw_order_key(double number)
{
    double magnitude = fabs(number);
    int64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    if (number != number)
        return INT64_MAX;
    return number < 0 ? -bits : bits;
}

/* clang-format off */
#ifdef __cplusplus
#define GW_BY_TYPE(x, of_float, of_double) \
    ((decltype(+(x)))(sizeof(x) == sizeof(float) ? of_float((float)(x)) : of_double((double)(x))))
GW_INLINE float POW(float x, float y) { return gw_powf(x, y); }
GW_INLINE double POW(double x, double y) { return pow(x, y); }
GW_INLINE int64_t POW(int64_t x, int64_t y) { return gw_integer_power(x, y); }
GW_INLINE float ABS(float x) { return fabsf(x); }
GW_INLINE double ABS(double x) { return fabs(x); }
GW_INLINE int64_t ABS(int64_t x) { return gw_integer_abs(x); }
#else
#define GW_BY_TYPE(x, of_float, of_double) _Generic((x), float: (of_float), double: (of_double))(x)
#define POW(x, y) _Generic((x), float: gw_powf, double: pow, int64_t: gw_integer_power)(x, y)
#define ABS(x) _Generic((x), float: fabsf, double: fabs, int64_t: gw_integer_abs)(x)
#endif
/* clang-format on */
#define EXP(x) GW_BY_TYPE(x, gw_expf, exp)
#define DECAY(x) GW_BY_TYPE(x, gw_decayf, exp)
#define LOG(x) GW_BY_TYPE(x, gw_logf, log)
#define LOG1P(x) GW_BY_TYPE(x, log1pf, log1p)
#define SQRT(x) GW_BY_TYPE(x, sqrtf, sqrt)
#define SIN(x) GW_BY_TYPE(x, sinf, sin)
#define COS(x) GW_BY_TYPE(x, cosf, cos)
#define TANH(x) GW_BY_TYPE(x, gw_tanhf, tanh)
#define NORMAL_PDF(x) GW_BY_TYPE(x, gw_normal_pdff, gw_normal_pdf)
#define NORMAL_CDF(x) GW_BY_TYPE(x, gw_normal_cdff, gw_normal_cdf)

/* Dropout's draw for an element. Its two rounds are keyed, so that no mask is a shift of another.
 */
GW_INLINE uint32_t gw_element_draw(uint64_t seed, uint32_t index)
{
    uint32_t bits = (index + (uint32_t)seed) * 0x9E3779B1U;
    bits = (bits ^ bits >> 16 ^ (uint32_t)(seed >> 32)) * 0x85EBCA6BU;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35U;
    return bits ^ bits >> 16;
}

GW_INLINE bool gw_is_dropped(uint64_t seed, uint32_t index, double probability)
{
    return (int32_t)(gw_element_draw(seed, index) >> 2) < (int32_t)(probability * 0x1p30);
}

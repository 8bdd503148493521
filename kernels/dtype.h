/* Element types, and the two that C lacks. */
#pragma once

#include "kernels/portable.h"

#include <gradwire/tensor.h>
#include <string.h>

enum { GW_DTYPE_COUNT = GW_BOOLEAN + 1 };

static inline bool gw_dtype_is_float(gw_dtype dtype)
{
    return dtype == GW_F32 || dtype == GW_F64 || dtype == GW_F16 || dtype == GW_BF16;
}

/* The type that it is computed in: GW_F32, GW_F64 or GW_I64. */
static inline gw_dtype gw_dtype_widened(gw_dtype dtype)
{
    if (!gw_dtype_is_float(dtype))
        return GW_I64;
    return dtype == GW_F64 ? GW_F64 : GW_F32;
}

/* 0 for booleans, 1 for integers and 2 for floating point. */
static inline int gw_dtype_category(gw_dtype dtype)
{
    return gw_dtype_is_float(dtype) + (dtype != GW_BOOLEAN);
}

/* GW_DTYPE_COUNT if no type has that name, which may be NULL. */
gw_dtype gw_dtype_named(const char *name);

/* The narrowest type of the higher category that holds both. */
gw_dtype gw_dtype_promoted(gw_dtype a, gw_dtype b);

/* The conversions have no branches that a compiler could not vectorise. */

GW_INLINE uint32_t gw_float_bits(float number)
{
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

GW_INLINE float gw_bits_float(uint32_t bits)
{
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

GW_INLINE float gw_from_bf16(uint16_t bits)
{
    return gw_bits_float((uint32_t)bits << 16);
}

GW_INLINE uint16_t gw_to_bf16(float number)
{
    uint32_t bits = gw_float_bits(number);
    uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return (uint16_t)((number != number ? bits | 0x400000 : rounded) >> 16);
}

enum { GW_F16_REBIAS = (127 - 15) << 23 };

GW_INLINE float gw_from_f16(uint16_t bits)
{
    uint32_t magnitude = bits & 0x7FFFU;
    uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 2U : 1U) * GW_F16_REBIAS;
    uint32_t subnormal = gw_float_bits((float)(int32_t)magnitude * 0x1p-24F);
    return gw_bits_float((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000U) << 16);
}

GW_INLINE uint16_t gw_to_f16(float number)
{
    uint32_t magnitude = gw_float_bits(number) & 0x7FFFFFFF;
    /* The last bit of 0.5 is worth the smallest f16, so this sum does the rounding. */
    uint32_t subnormal = gw_float_bits(gw_bits_float(magnitude) + 0.5F) - gw_float_bits(0.5F);
    uint32_t normal = (magnitude - GW_F16_REBIAS + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    uint32_t bits = magnitude < gw_float_bits(0x1p-14F) ? subnormal : normal;
    bits = magnitude >= gw_float_bits(65520) ? 0x7C00 : bits;
    bits = number != number ? 0x7E00 : bits;
    return (uint16_t)(bits | (gw_float_bits(number) >> 16 & 0x8000));
}

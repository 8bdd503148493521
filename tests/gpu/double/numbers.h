/* Floating-point elements in the host's memory, for the doubles of cuBLAS and NCCL. */
#pragma once

#include "kernels/dtype.h"

static inline size_t number_size(gw_dtype dtype)
{
    return dtype == GW_F64 ? sizeof(double) : dtype == GW_F32 ? sizeof(float) : sizeof(uint16_t);
}

static inline double read_number(const void *first, gw_dtype dtype, size_t index)
{
    if (dtype == GW_F64 || dtype == GW_F32)
        return dtype == GW_F64 ? ((const double *)first)[index] : ((const float *)first)[index];
    uint16_t bits = ((const uint16_t *)first)[index];
    return dtype == GW_F16 ? gw_from_f16(bits) : gw_from_bf16(bits);
}

static inline void write_number(void *first, gw_dtype dtype, size_t index, double number)
{
    if (dtype == GW_F64)
        ((double *)first)[index] = number;
    else if (dtype == GW_F32)
        ((float *)first)[index] = (float)number;
    else
        ((uint16_t *)first)[index] =
            dtype == GW_F16 ? gw_to_f16((float)number) : gw_to_bf16((float)number);
}

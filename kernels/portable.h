/* For code that both the CPU and the GPU's kernels are made of. It keeps to what C and C++ share.
 */
#pragma once

#ifdef __CUDACC__
#define GW_INLINE static __device__ __forceinline__
#else
#define GW_INLINE static inline __attribute__((always_inline))
#endif

// Lets a test call functions that exist only in the GPU's pass, where they can use its intrinsics.
#pragma once
#include <stdint.h>

#if defined(__NVPTX__) || defined(__AMDGPU__)
#define GPU_PASS 1
#include <gpuintrin.h>
#define CALL(function, ...) function(__VA_ARGS__)
#else
#define GPU_PASS 0
// Both passes must see a kernel use the same variables.
static inline void mention(int unused, ...) {}
#define CALL(function, ...) mention(0 __VA_OPT__(, ) __VA_ARGS__)
#endif

// Unlike gpuintrin.h's functions, these have the line of their caller.
#ifdef __NVPTX__
#define TEAM_BARRIER() __syncthreads()
#define WARP_BARRIER() __nvvm_bar_warp_sync(~0u)
#else
#define TEAM_BARRIER() __builtin_amdgcn_s_barrier()
#define WARP_BARRIER() __builtin_amdgcn_wave_barrier()
#endif

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#define KERNEL(groups, threads, ...)                                                               \
  PRAGMA(omp target teams ompx_bare num_teams(groups) thread_limit(threads) __VA_ARGS__)

#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define NOINLINE __attribute__((noinline))

// Lets one source use the GPU's own intrinsics. The host's pass never runs these stand-ins.
#pragma once
#include <stdint.h>

#if defined(__NVPTX__) || defined(__AMDGPU__)
#include <gpuintrin.h>
#define ON_GPU(...) __VA_ARGS__
#else
#define ON_GPU(...)
#endif

#ifdef __NVPTX__
#define ON_NVPTX(...) __VA_ARGS__
#else
#define ON_NVPTX(...)
#endif

#ifdef __AMDGPU__
#define ON_AMDGPU(...) __VA_ARGS__
#else
#define ON_AMDGPU(...)
#endif

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#define KERNEL(groups, threads, ...)                                                                \
  PRAGMA(omp target teams ompx_bare num_teams(groups) thread_limit(threads) __VA_ARGS__)

/* What `ferry nvcc` includes before each CUDA source. */
#pragma once

#include <__clang_cuda_runtime_wrapper.h>

/* clang ignores the attribute in CUDA. Ferry finds such variables by their section. */
#undef __managed__
#define __managed__ __attribute__((device, section("ferry_managed")))

/* On the host a kernel is only a stub, and reports should name the line that calls it. */
#ifndef __CUDA_ARCH__
#undef __global__
#define __global__ __attribute__((global, nodebug))
#endif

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

/* nvcc has these on the host too. */
#define __FERRY_EXTREMES(Result, A, B)                                                             \
  __host__ inline Result min(A a, B b) { return b != b || (Result)a < (Result)b ? a : b; }         \
  __host__ inline Result max(A a, B b) { return b != b || (Result)a > (Result)b ? a : b; }
#define __FERRY_MIXED_EXTREMES(Lesser, Greater)                                                    \
  __FERRY_EXTREMES(Lesser, Lesser, Lesser)                                                         \
  __FERRY_EXTREMES(Greater, Greater, Greater)                                                      \
  __FERRY_EXTREMES(Greater, Lesser, Greater)                                                       \
  __FERRY_EXTREMES(Greater, Greater, Lesser)
__FERRY_MIXED_EXTREMES(int, unsigned)
__FERRY_MIXED_EXTREMES(long, unsigned long)
__FERRY_MIXED_EXTREMES(long long, unsigned long long)
__FERRY_MIXED_EXTREMES(float, double)
#undef __FERRY_MIXED_EXTREMES
#undef __FERRY_EXTREMES

/* nvcc's built-in atomics are clang's under other names. The scope may be left out. */
#define __NV_ATOMIC_RELAXED __ATOMIC_RELAXED
#define __NV_ATOMIC_CONSUME __ATOMIC_CONSUME
#define __NV_ATOMIC_ACQUIRE __ATOMIC_ACQUIRE
#define __NV_ATOMIC_RELEASE __ATOMIC_RELEASE
#define __NV_ATOMIC_ACQ_REL __ATOMIC_ACQ_REL
#define __NV_ATOMIC_SEQ_CST __ATOMIC_SEQ_CST
#define __NV_THREAD_SCOPE_THREAD __MEMORY_SCOPE_SINGLE
#define __NV_THREAD_SCOPE_BLOCK __MEMORY_SCOPE_WRKGRP
#define __NV_THREAD_SCOPE_CLUSTER __MEMORY_SCOPE_DEVICE
#define __NV_THREAD_SCOPE_DEVICE __MEMORY_SCOPE_DEVICE
#define __NV_THREAD_SCOPE_SYSTEM __MEMORY_SCOPE_SYSTEM
#define __FERRY_1(name, a, scope, ...) __scoped_atomic_##name(a, scope)
#define __FERRY_2(name, a, b, scope, ...) __scoped_atomic_##name(a, b, scope)
#define __FERRY_3(name, a, b, c, scope, ...) __scoped_atomic_##name(a, b, c, scope)
#define __FERRY_4(name, a, b, c, d, scope, ...) __scoped_atomic_##name(a, b, c, d, scope)
#define __FERRY_6(name, a, b, c, d, e, f, scope, ...) __scoped_atomic_##name(a, b, c, d, e, f, scope)
#define __nv_atomic_thread_fence(...) __FERRY_1(thread_fence, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_load_n(...) __FERRY_2(load_n, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_load(...) __FERRY_3(load, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_store_n(...) __FERRY_3(store_n, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_store(...) __FERRY_3(store, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_exchange_n(...) __FERRY_3(exchange_n, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_exchange(...) __FERRY_4(exchange, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_compare_exchange_n(...) __FERRY_6(compare_exchange_n, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_compare_exchange(...) __FERRY_6(compare_exchange, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_fetch_add(...) __FERRY_3(fetch_add, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_fetch_sub(...) __FERRY_3(fetch_sub, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_fetch_and(...) __FERRY_3(fetch_and, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_fetch_or(...) __FERRY_3(fetch_or, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_fetch_xor(...) __FERRY_3(fetch_xor, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_fetch_min(...) __FERRY_3(fetch_min, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_fetch_max(...) __FERRY_3(fetch_max, __VA_ARGS__, __MEMORY_SCOPE_SYSTEM, )
#define __nv_atomic_add(...) (void)__nv_atomic_fetch_add(__VA_ARGS__)
#define __nv_atomic_sub(...) (void)__nv_atomic_fetch_sub(__VA_ARGS__)
#define __nv_atomic_and(...) (void)__nv_atomic_fetch_and(__VA_ARGS__)
#define __nv_atomic_or(...) (void)__nv_atomic_fetch_or(__VA_ARGS__)
#define __nv_atomic_xor(...) (void)__nv_atomic_fetch_xor(__VA_ARGS__)
#define __nv_atomic_min(...) (void)__nv_atomic_fetch_min(__VA_ARGS__)
#define __nv_atomic_max(...) (void)__nv_atomic_fetch_max(__VA_ARGS__)

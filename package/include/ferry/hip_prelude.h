/* What `ferry hipcc` includes before each HIP source: the functions that HIP's headers expect of
 * ROCm's device libraries, apart from the maths. They work on a card as on the virtual GPU. */
#pragma once

#include <__clang_hip_runtime_wrapper.h>
#include <stdint.h>

#include <hip/amd_detail/device_library_decls.h>

/* Ferry finds such variables by their section. */
#undef __managed__
#define __managed__ __attribute__((device, section("ferry_managed")))

#define __FERRY_DEFINE extern "C" __device__ inline __attribute__((always_inline, nodebug))
#define __FERRY_ALONG(axis, name)                                                                  \
  ((axis) == 0 ? name##_x() : (axis) == 1 ? name##_y() : name##_z())

__FERRY_DEFINE size_t __ockl_get_local_id(uint axis) {
  return __FERRY_ALONG(axis, __builtin_amdgcn_workitem_id);
}
__FERRY_DEFINE size_t __ockl_get_group_id(uint axis) {
  return __FERRY_ALONG(axis, __builtin_amdgcn_workgroup_id);
}
__FERRY_DEFINE size_t __ockl_get_local_size(uint axis) {
  return __FERRY_ALONG(axis, __builtin_amdgcn_workgroup_size);
}
__FERRY_DEFINE size_t __ockl_get_global_size(uint axis) {
  return __FERRY_ALONG(axis, __builtin_amdgcn_grid_size);
}
__FERRY_DEFINE size_t __ockl_get_num_groups(uint axis) {
  return (uint)__ockl_get_global_size(axis) / (uint)__ockl_get_local_size(axis);
}
__FERRY_DEFINE size_t __ockl_get_global_id(uint axis) {
  return __ockl_get_group_id(axis) * __ockl_get_local_size(axis) + __ockl_get_local_id(axis);
}

/* Lanes. */

__FERRY_DEFINE uint __ferry_lanes_below(uint64_t lanes) {
  return __builtin_amdgcn_mbcnt_hi(lanes >> 32, __builtin_amdgcn_mbcnt_lo(lanes, 0));
}
__FERRY_DEFINE uint32_t __ockl_lane_u32() { return __ferry_lanes_below(~0ull); }
__FERRY_DEFINE uint __ockl_activelane_u32() {
  return __ferry_lanes_below(__builtin_amdgcn_ballot_w64(true));
}
__FERRY_DEFINE bool __ockl_wfany_i32(int vote) { return __builtin_amdgcn_ballot_w64(vote) != 0; }
__FERRY_DEFINE bool __ockl_wfall_i32(int vote) { return __builtin_amdgcn_ballot_w64(!vote) == 0; }

/* Arithmetic. */

__FERRY_DEFINE uint __ockl_mul24_u32(uint x, uint y) { return (x & 0xffffff) * (y & 0xffffff); }
__FERRY_DEFINE int __ockl_mul24_i32(int x, int y) {
  return (uint)((int)((uint)x << 8) >> 8) * (uint)((int)((uint)y << 8) >> 8);
}
__FERRY_DEFINE uint __ockl_mul_hi_u32(uint x, uint y) { return (uint64_t)x * y >> 32; }
__FERRY_DEFINE int __ockl_mul_hi_i32(int x, int y) { return (int64_t)x * y >> 32; }
__FERRY_DEFINE uint __ockl_sadd_u32(uint x, uint y, uint sum) { return sum + (x > y ? x - y : y - x); }
__FERRY_DEFINE uchar __ockl_clz_u8(uchar x) { return __builtin_clzg(x, 8); }
__FERRY_DEFINE ushort __ockl_clz_u16(ushort x) { return __builtin_clzg(x, 16); }
__FERRY_DEFINE uint __ockl_clz_u32(uint x) { return __builtin_clzg(x, 32); }
__FERRY_DEFINE uint64_t __ockl_clz_u64(uint64_t x) { return __builtin_clzg(x, 64); }
__FERRY_DEFINE _Float16 __llvm_amdgcn_rcp_f16(_Float16 x) { return 1 / x; }
__FERRY_DEFINE __2f16 __llvm_amdgcn_rcp_2f16(__2f16 x) { return 1 / x; }
__FERRY_DEFINE void __ockl_atomic_add_noret_f32(float *sum, float term) {
  __scoped_atomic_fetch_add(sum, term, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

/* Synchronisation. */

#define __FERRY_FENCE(order, scope)                                                                \
  ((order) == __memory_order_acquire   ? __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, scope)           \
   : (order) == __memory_order_release ? __builtin_amdgcn_fence(__ATOMIC_RELEASE, scope)           \
                                       : __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, scope))

__FERRY_DEFINE void __atomic_work_item_fence(__cl_mem_fence_flags, __memory_order order,
                                             __memory_scope scope) {
  if (scope == __memory_scope_work_group)
    __FERRY_FENCE(order, "workgroup");
  else if (scope == __memory_scope_device)
    __FERRY_FENCE(order, "agent");
  else
    __FERRY_FENCE(order, "");
}

/* Waits for the block, and tells whether this is its first thread. */
__FERRY_DEFINE bool __ferry_sync_block() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  return (__ockl_get_local_id(0) | __ockl_get_local_id(1) | __ockl_get_local_id(2)) == 0;
}

#define __FERRY_REDUCTION(operation, identity)                                                     \
  __FERRY_DEFINE int __ockl_wgred_##operation##_i32(int term) {                                    \
    static __shared__ int result;                                                                  \
    if (__ferry_sync_block())                                                                      \
      result = identity;                                                                           \
    __ferry_sync_block();                                                                          \
    __scoped_atomic_fetch_##operation(&result, term, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP);     \
    __ferry_sync_block();                                                                          \
    return result;                                                                                 \
  }
__FERRY_REDUCTION(add, 0)
__FERRY_REDUCTION(and, ~0)
__FERRY_REDUCTION(or, 0)

/* Two counters that the device link supplies, or null outside a cooperative launch. */
extern "C" __device__ uint *__ferry_grid_workspace();

__FERRY_DEFINE int __ockl_grid_is_valid() { return __ferry_grid_workspace() != nullptr; }

__FERRY_DEFINE void __ockl_grid_sync() {
  uint *arrived = __ferry_grid_workspace();
  if (!arrived)
    __builtin_trap();
  if (__ferry_sync_block()) {
    uint *round = arrived + 1, before = __atomic_load_n(round, __ATOMIC_RELAXED);
    uint blocks = __ockl_get_num_groups(0) * __ockl_get_num_groups(1) * __ockl_get_num_groups(2);
    if (__atomic_add_fetch(arrived, 1, __ATOMIC_ACQ_REL) == blocks) {
      __atomic_store_n(arrived, 0, __ATOMIC_RELAXED);
      __atomic_store_n(round, before + 1, __ATOMIC_RELEASE);
    }
    while (__atomic_load_n(round, __ATOMIC_ACQUIRE) == before)
      __builtin_amdgcn_s_sleep(1);
  }
  __ferry_sync_block();
}

#undef __FERRY_REDUCTION
#undef __FERRY_FENCE
#undef __FERRY_ALONG
#undef __FERRY_DEFINE

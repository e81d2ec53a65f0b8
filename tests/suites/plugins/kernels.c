// The kernels of the plugin contract. They use no OpenMP, since plugins know none.
typedef unsigned long u64;

#define VISIBLE __attribute__((visibility("protected")))

#if defined(__NVPTX__) || defined(__AMDGPU__) || defined(__SPIRV__)
#include <gpuintrin.h>
#define ON_GPU 1
#define KERNEL VISIBLE __gpu_kernel void
#define FIRST (__gpu_block_id_x() * __gpu_num_threads_x() + __gpu_thread_id_x())
#define STRIDE (__gpu_num_blocks_x() * __gpu_num_threads_x())
#else
#define KERNEL VISIBLE void
#define FIRST 0
#define STRIDE 1
#endif

VISIBLE u64 total = 7;

KERNEL add(u64 *data, u64 count, u64 amount) {
  for (u64 at = FIRST; at < count; at += STRIDE)
    data[at] += amount;
}

KERNEL double_total(void) { total *= 2; }

KERNEL trap(void) { __builtin_trap(); }

#if defined(ON_GPU) && (!defined(__SPIRV__) || defined(WITH_CONSTRUCTORS))
// Each of these appends its digit.
VISIBLE volatile u64 history = 9;
__attribute__((constructor(300))) static void third(void) { history = history * 10 + 3; }
__attribute__((constructor(1000))) static void fourth(void) { history = history * 10 + 4; }
__attribute__((constructor(200))) static void second(void) { history = history * 10 + 2; }
__attribute__((destructor(200))) static void last(void) { history = history * 10 + 6; }
__attribute__((destructor(300))) static void next_to_last(void) { history = history * 10 + 5; }
#endif

#ifdef ON_GPU
// Writes the six extents of the grid, then counts its threads.
KERNEL measure(u64 *out) {
  out[0] = __gpu_num_blocks_x(), out[1] = __gpu_num_blocks_y(), out[2] = __gpu_num_blocks_z();
  out[3] = __gpu_num_threads_x(), out[4] = __gpu_num_threads_y(), out[5] = __gpu_num_threads_z();
  __atomic_fetch_add(&out[6], 1, __ATOMIC_RELAXED);
}
#endif

#if defined(ON_GPU) && !defined(__SPIRV__)
extern __gpu_local u64 dynamic_shared[];

KERNEL reverse(u64 *data, u64 count) {
  for (u64 at = FIRST; at < count; at += STRIDE)
    dynamic_shared[at] = data[at];
  __gpu_sync_threads();
  for (u64 at = FIRST; at < count; at += STRIDE)
    data[at] = dynamic_shared[count - 1 - at];
}
#endif

#ifdef __AMDGPU__
__attribute__((noinline)) static u64 fibonacci(u64 n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

// The compiler cannot tell how much stack this needs.
KERNEL recurse(u64 *data) { *data = fibonacci(*data); }
#endif

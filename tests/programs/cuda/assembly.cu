// Inline PTX means on the virtual GPU what NVIDIA's manual says. Thrust and CUB are built on it.
// DEVICES: nvptx
// FLAGS: --extended-lambda
#include <cuda_fp8.h>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "draw.h"
#include "gpu.h"

__managed__ int failed_line;
#define EXPECT(...) ((__VA_ARGS__) ? 0 : atomicExch(&failed_line, __LINE__))
#define GIVES(want, text, ...)                                                                     \
  {                                                                                                \
    unsigned got;                                                                                  \
    asm volatile(text : "=r"(got) : __VA_ARGS__);                                                  \
    EXPECT(got == (unsigned)(want));                                                               \
  }

__global__ void instructions(unsigned *cells) {
  GIVES(0x23, "bfe.u32 %0, %1, 4, 8;", "r"(0x1234));
  GIVES(-2, "bfe.s32 %0, %1, 4, 4;", "r"(0xe0));
  GIVES(0xf5f, "bfi.b32 %0, %1, %2, 4, 4;", "r"(0x15), "r"(0xfff));
  GIVES(0x70, "bmsk.clamp.b32 %0, %1, 3;", "r"(4));
  GIVES(0, "shl.b32 %0, %1, 40;", "r"(1));
  GIVES(-1, "shr.s32 %0, %1, 40;", "r"(-8));
  GIVES(0x80000001, "shf.r.wrap.b32 %0, %1, %2, 33;", "r"(2), "r"(1));
  GIVES(9, "bfind.u32 %0, %1;", "r"(0x200));
  GIVES(0x96, "lop3.b32 %0, %1, %2, %3, 0x96;", "r"(0xf0), "r"(0xcc), "r"(0xaa));
  GIVES(-1, "mul.hi.s32 %0, %1, 2;", "r"(-3));
  GIVES(0x44332211, "prmt.b32 %0, %1, 0, 0x0123;", "r"(0x11223344));
  GIVES(3, "{ .reg .u32 low; add.cc.u32 low, %1, 1; addc.u32 %0, 1, 1; }", "r"(~0u));
  GIVES(7, "{ .reg .b32 half<2>; mov.b64 {half0, half1}, %1; add.u32 %0, half0, half1; }", "l"(3ull << 32 | 4));
  GIVES(-3, "cvt.rmi.s32.f32 %0, %1;", "f"(-2.5f));
  GIVES(0x3f800001, "{ .reg .f32 sum; add.rp.f32 sum, %1, 0f30000000; mov.b32 %0, sum; }", "f"(1.f));
  GIVES(5, "{ .reg .pred p, q; setp.lt.s32 p|q, %1, 0; selp.u32 %0, 4, 5, q; @!p mov.u32 %0, 6; }", "r"(-1));
  GIVES(10, "{ .reg .pred p; .reg .u32 i; mov.u32 i, %1; mov.u32 %0, 0;\n"
            "again: add.u32 %0, %0, i; // Counts down.\n"
            "sub.u32 i, i, 1; setp.ne.u32 p, i, 0; @p bra again; }", "r"(4));
  GIVES(threadIdx.x, "mov.u32 %0, %%laneid;", );
  GIVES(threadIdx.x ^ 1, "shfl.sync.bfly.b32 %0, %1, 1, 31, -1;", "r"(threadIdx.x));
  unsigned tied = 5;
  asm("mad.lo.u32 %0, %0, %1, 1;" : "+r"(tied) : "n"(3));
  EXPECT(tied == 16);
  asm volatile("red.release.gpu.global.add.u32 [%0 + 4], 2;" ::"l"(cells) : "memory");
  asm volatile("bar.sync 0;" ::: "memory");
  GIVES(64, "{ .reg .u32 first; ld.volatile.v2.u32 {first, %0}, [%1]; }", "l"(cells));
}

// The header converts in plain C++ on the host, and with PTX on the device.
__host__ __device__ unsigned through_a_byte(unsigned short bits, __nv_fp8_interpretation_t format) {
  float x = __half2float(__half_raw{bits}) * (bits % 2 ? 1 : 1.0001f);
  auto byte = __nv_cvt_float_to_fp8(x, __NV_SATFINITE, format);
  return x != x ? 0 : byte << 16 | __nv_cvt_fp8_to_halfraw(byte, format).x;
}

__global__ void bytes(unsigned *results) {
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  results[index] = index >> 16 ? through_a_byte(index, __NV_E4M3) : through_a_byte(index, __NV_E5M2);
}

__global__ void built_in_atomics(int *cell) {
  __nv_atomic_add(cell, 2, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_DEVICE);
  __syncthreads();
  EXPECT(__nv_atomic_load_n(cell, __NV_ATOMIC_ACQUIRE) == 2 * blockDim.x);
}

int main() {
  Managed<unsigned> results(2 << 16);
  bytes<<<512, 256>>>(results);
  finish();
  for (int index = 0; index < 2 << 16; index++)
    CHECK_EQ(results[index], through_a_byte(index, index >> 16 ? __NV_E4M3 : __NV_E5M2));

  Managed<int> cell;
  built_in_atomics<<<1, min(32, max(8u, 64))>>>(cell);
  Managed<unsigned> cells(2);
  instructions<<<1, 32>>>(cells);
  finish();
  CHECK_EQ(failed_line, 0);

  std::vector<int> keys(30000), sums(keys.size()), got(keys.size());
  std::generate(keys.begin(), keys.end(), [] { return draw(20000) - 10000; });
  thrust::device_vector<int> on_device(keys.begin(), keys.end());
  CHECK_EQ(thrust::reduce(on_device.begin(), on_device.end()), std::accumulate(keys.begin(), keys.end(), 0));
  thrust::sort(on_device.begin(), on_device.end());
  thrust::inclusive_scan(on_device.begin(), on_device.end(), on_device.begin());
  thrust::copy(on_device.begin(), on_device.end(), got.begin());
  std::sort(keys.begin(), keys.end());
  std::partial_sum(keys.begin(), keys.end(), sums.begin());
  CHECK(got == sums);
  return check_status();
}

// What device code can use: shared memory, atomics, warps, groups, half precision, `printf` and the heap.
// OPT: -O2 -O0
// STDOUT: ^block 1, thread 2: 2\.50 and text$
#include <math.h>

#include "gpu.h"

#ifdef __HIP__
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_fp16.h>
#define WARP(name, ...) __##name(__VA_ARGS__)
#else
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda/atomic>
#define WARP(name, ...) __##name##_sync(~0u, __VA_ARGS__)
#endif

namespace cg = cooperative_groups;

// Notes the line of a condition that fails in any thread.
__managed__ int failed_line;
#define EXPECT(...) ((__VA_ARGS__) ? 0 : atomicExch(&failed_line, __LINE__))

struct Cells {
  int sum, least, bits, swapped, locked;
  unsigned wrapped, most;
  unsigned long long wide;
  float single;
  double real;
};

__global__ void atomics(Cells *cells) {
  int id = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ int count;
  if (threadIdx.x == 0)
    count = 0;
  __syncthreads();
  atomicAdd(&count, 1);
  EXPECT(__syncthreads_count(threadIdx.x < 5) == 5);
  EXPECT(count == blockDim.x);
  EXPECT(__syncthreads_or(threadIdx.x == 70));
  EXPECT(!__syncthreads_and(threadIdx.x != 70));
  atomicSub(&cells->sum, id), atomicMin(&cells->least, 3 - id), atomicMax(&cells->most, id | 1u << 31);
  atomicOr(&cells->bits, 1 << id % 8), atomicInc(&cells->wrapped, 99), atomicAdd(&cells->wide, 1ull << 32);
  atomicAdd(&cells->single, 0.5f), atomicAdd(&cells->real, 0.25);
  for (int old = 0, seen; (seen = atomicCAS(&cells->swapped, old, old + 2)) != old;)
    old = seen;
}

__global__ void warps(int zero) {
  int lane = threadIdx.x % warpSize;
  EXPECT(WARP(shfl, lane, 3) == 3 && WARP(shfl_xor, 0.5 * lane, 1) == 0.5 * (lane ^ 1));
  int above = WARP(shfl_down, lane, 2, 16), below = WARP(shfl_up, lane, 1);
  EXPECT(above == (lane % 16 < 14 ? lane + 2 : lane) && below == max(lane - 1, 0));
  EXPECT(WARP(ballot, lane < 3) == 7 && WARP(any, lane == 9) && !WARP(all, lane));
  EXPECT(__popc(zero + 11) == 3 && __clz(zero + 1) == 31 && __ffs(zero + 8) == 4 && __brev(zero + 1) == 1u << 31);
  EXPECT(__mul24(zero - 3, 5) == -15 && __umulhi(zero + 4, 1u << 31) == 2 && __usad(zero + 2, 7, 1) == 6);
  EXPECT(fabsf(sinf(zero + 1.f) - 0.841471f) < 1e-6f && fabs(rsqrt(zero + 4.0) - 0.5) < 1e-12);
#ifndef __HIP__
  EXPECT(__match_any_sync(~0u, lane / 16) == (lane < 16 ? 0xffffu : 0xffff0000u));
  EXPECT(__fns(zero + 0x2a, 2, 2) == 5 && __fns(zero + 0x2a, 4, -1) == 3 && __fns(zero + 0x2a, 2, 0) == ~0u);
  EXPECT(__dp4a(zero + 0x01ff0203, 0x02020202, 1) == 11 && __funnelshift_l(zero + 0x80000000, 1, 1) == 3);
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  EXPECT(cg::reduce(tile, (int)tile.thread_rank(), cg::plus<int>()) == 28);
  if (lane % 4 == 1) {
    auto active = cg::coalesced_threads();
    EXPECT(active.shfl(lane, 0) % 4 == 1);
  }
#endif
}

__global__ void halves(float one, __half *sum) {
  __half third = __float2half(one / 3), two = __int2half_rn(2);
  EXPECT(__half_as_ushort(third) == 0x3555 && __half2float(__hfma(two, two, two)) == 6);
  EXPECT(__hlt(third, two) && __half2int_rz(__hmul(two, __hadd(two, third))) == 4);
  EXPECT(__half2float(__hdiv(two, __hadd(two, two))) == 0.5f && __half2float(hsqrt(__hmul(two, two))) == 2);
  __half2 pair = __hadd2(__floats2half2_rn(one, 2), __half2half2(two));
  EXPECT(__low2float(pair) == 3 && __high2float(pair) == 4 && __high2float(__lowhigh2highlow(pair)) == 3);
#ifndef __HIP__
  EXPECT(__half_as_ushort(__float2half_ru(one / 3)) == 0x3556 && __half_as_ushort(__float2half_rd(-one / 3)) == 0xb556);
  EXPECT(__half_as_ushort(__float2half_rz(one * 1e9f)) == 0x7bff && __half_as_ushort(__double2half(1 + one / 2048 + 1e-12)) == 0x3c01);
  EXPECT(fabsf(__half2float(hexp(two)) - 7.389f) < 0.01f && __hbgt2(pair, __half2half2(two)));
  __nv_bfloat16 coarse = __float2bfloat16(one / 3);
  EXPECT(__bfloat16_as_ushort(coarse) == 0x3eab && __bfloat162float(coarse * __float2bfloat16(0.5f)) == 0.1669921875f);
  atomicAdd(sum, two);
#endif
}

__global__ void rotate(int *cells, int *next) {
  cg::grid_group grid = cg::this_grid();
  int id = grid.thread_rank(), count = grid.size();
  for (int step = 0; step < 3; step++) {
    next[(id + blockDim.x) % count] = step ? cells[id] : id;
    grid.sync();
    cells[id] = next[id];
    grid.sync();
  }
}

// The last block to finish adds up what all have stored.
__global__ void last_block(int *parts, unsigned *finished, int *total) {
  parts[blockIdx.x] = blockIdx.x;
  __threadfence();
  if (atomicInc(finished, gridDim.x) == gridDim.x - 1) {
    __threadfence();
    for (int i = 0; i < gridDim.x; i++)
      *total += parts[i];
  }
#ifndef __HIP__
  cuda::atomic_ref<int, cuda::thread_scope_device>(total[1]).fetch_add(2, cuda::memory_order_acq_rel);
#endif
}

struct Shape {
  __device__ virtual int corners() const { return 0; }
};
struct Square : Shape {
  __device__ int corners() const override { return 4; }
};

__global__ void services(int which) {
  Shape *shape = which ? new Square : new Shape;
  EXPECT(shape->corners() == 4);
  delete shape;
  if (blockIdx.y == 1 && threadIdx.z == 2)
    printf("block %d, thread %d: %.2f and %s\n", (int)blockIdx.y, (int)threadIdx.z, 2.5, "text");
}

int main() {
  Managed<Cells> cells;
  Managed<__half> sum;
  Managed<int> ring(256), next(256), parts(8), total(2);
  Managed<unsigned> finished;
  atomics<<<3, 100>>>(cells);
  warps<<<1, 128>>>(0);
  halves<<<1, 4>>>(1, sum);
  last_block<<<8, 1>>>(parts, finished, total);
  void *arguments[] = {&ring.data, &next.data};
  OK(gpu(LaunchCooperativeKernel)((const void *)rotate, dim3(4), dim3(64), arguments, 0, 0));
  RETURNS(ErrorCooperativeLaunchTooLarge, gpu(LaunchCooperativeKernel)((const void *)rotate, dim3(1 << 20), dim3(64), arguments, 0, 0));
  services<<<dim3(1, 2), dim3(1, 1, 3)>>>(1);
  finish();
  CHECK_EQ(failed_line, 0);
  Cells it = *cells;
  CHECK(it.sum == -299 * 150 && it.least == -296 && it.most == (299 | 1u << 31) && it.bits == 255);
  CHECK(it.wrapped == 0 && it.wide == 300ull << 32 && it.single == 150 && it.real == 75 && it.swapped == 600);
  CHECK(ring[0] == 64 && ring[255] == 63 && total[0] == 28);
  CHECK(EITHER(total[1] == 16 && __half2float(*sum) == 8, true));
  return check_status();
}

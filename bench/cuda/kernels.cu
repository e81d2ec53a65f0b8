// The triad and dot of ../kernels.c, as a CUDA programmer would write them.
#include <__clang_cuda_builtin_vars.h>

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))

extern "C" __global__ void triad(long n, double *a, const double *b, const double *c) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)
    a[i] = b[i] + 3.0 * c[i];
}

// Lane 0 gets the sum.
static __device__ double warp_sum(double value) {
  for (int distance = 16; distance > 0; distance /= 2) {
    unsigned long bits = __builtin_bit_cast(unsigned long, value);
    unsigned long low = (unsigned)__nvvm_shfl_sync_down_i32(~0u, bits, distance, 31);
    unsigned long high = (unsigned)__nvvm_shfl_sync_down_i32(~0u, bits >> 32, distance, 31);
    value += __builtin_bit_cast(double, high << 32 | low);
  }
  return value;
}

extern "C" __global__ void dot(long n, double *sum, const double *b, const double *c) {
  __shared__ double of_warp[32];
  double own = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    own += b[i] * c[i];
  own = warp_sum(own);
  if (threadIdx.x % 32 == 0)
    of_warp[threadIdx.x / 32] = own;
  __syncthreads();
  if (threadIdx.x < 32) {
    own = warp_sum(threadIdx.x < blockDim.x / 32 ? of_warp[threadIdx.x] : 0);
    if (threadIdx.x == 0)
      __nvvm_atom_add_gen_d(sum, own);
  }
}

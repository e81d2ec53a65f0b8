// The `triad` of kernels.c with no runtime at all, as one would write it in CUDA or HIP.
#include <gpuintrin.h>

__gpu_kernel void plain_triad_l0(int n, double *a, const double *b, const double *c) {
  int threads = __gpu_num_threads_x();
  int stride = __gpu_num_blocks_x() * threads;
#pragma nounroll
  for (int i = __gpu_block_id_x() * threads + __gpu_thread_id_x(); i < n; i += stride)
    a[i] = b[i] + 3.0 * c[i];
}

// Each slow kernel stands beside its twin, which follows the advice and must draw none.
#include "gpu.h"

enum { N = 256, TILE = 32 };

template <int PADDING> __device__ void transpose(const float *from, float *to) {
  __shared__ float tile[TILE][TILE + PADDING];
  unsigned x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * TILE, top = blockIdx.y * TILE;
  tile[y][x] = from[(top + y) * N + left + x];
  __syncthreads();
  to[(left + y) * N + top + x] = tile[x][y];
}

extern "C" __global__ void unpadded(const float *from, float *to) { transpose<0>(from, to); }
extern "C" __global__ void padded(const float *from, float *to) { transpose<1>(from, to); }

extern "C" __global__ void across_rows(float *grid) {
  grid[(blockIdx.x * TILE + threadIdx.x) * N + blockIdx.y * TILE + threadIdx.y] += 1;
}

extern "C" __global__ void along_rows(float *grid) {
  grid[(blockIdx.y * TILE + threadIdx.y) * N + blockIdx.x * TILE + threadIdx.x] += 1;
}

extern "C" __global__ void atomic_sum(const float *values, float *sum) {
  atomicAdd(sum, values[blockIdx.x * N + threadIdx.x]);
}

extern "C" __global__ void reduced_sum(const float *values, float *sum) {
  float own = values[blockIdx.x * N + threadIdx.x];
  for (int distance = 16; distance > 0; distance /= 2)
    own += __shfl_down_sync(~0u, own, distance);
  if (threadIdx.x % 32 == 0)
    atomicAdd(sum, own);
}

// Where each value goes depends on which block comes first.
extern "C" __global__ void append(unsigned *length, float *list) {
  if ((blockIdx.x * 7 + threadIdx.x) % 3 == 0)
    list[atomicAdd(length, 1)] = 1;
}

extern "C" __global__ void sized_for_the_card(float *values) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < N * N; i += gridDim.x * blockDim.x)
    values[i] = 0;
}

extern "C" __global__ void large(float *values) { values[blockIdx.x % N * N + threadIdx.x] *= 2; }

int main() {
  Managed<float> a(N * N), b(N * N), sum;
  Managed<unsigned> length;
  dim3 blocks(N / TILE, N / TILE), threads(TILE, TILE);
  across_rows<<<blocks, threads>>>(a), along_rows<<<blocks, threads>>>(a);
  unpadded<<<blocks, threads>>>(a, b), padded<<<blocks, threads>>>(b, a);
  atomic_sum<<<N, N>>>(a, sum), reduced_sum<<<N, N>>>(a, sum);
  append<<<N, N>>>(length, b);
  cudaDeviceProp card;
  OK(cudaGetDeviceProperties(&card, 0));
  sized_for_the_card<<<card.multiProcessorCount, 512>>>(b);
  large<<<8192, N>>>(b);
  finish();
  CHECK_EQ(sum[0], 4 * N * N);
  return check_status();
}

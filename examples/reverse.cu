// Reverses an array through shared memory, but forgets a barrier. docs/cuda.md has the fix.
#include <stdio.h>

enum { N = 64 };

__global__ void reverse(int *data) {
  __shared__ int tile[N];
  tile[threadIdx.x] = data[threadIdx.x];
  data[threadIdx.x] = tile[N - 1 - threadIdx.x];
}

int main() {
  int *data;
  cudaMallocManaged(&data, sizeof(int[N]));
  for (int i = 0; i < N; i++)
    data[i] = i;
  reverse<<<1, N>>>(data);
  cudaDeviceSynchronize();
  printf("got %d, want %d\n", data[0], N - 1);
  cudaFree(data);
}

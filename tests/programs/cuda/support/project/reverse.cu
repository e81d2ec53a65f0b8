// Reverses an array three times, as CUDA or as HIP.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#define gpu(name) hip##name
#else
#define gpu(name) cuda##name
#endif

__global__ void reverse(int *data) {
  __shared__ int tile[64];
  int mine = data[threadIdx.x];
  tile[threadIdx.x] = mine;
  __syncthreads();
  data[threadIdx.x] = tile[63 - threadIdx.x] + 100;
}

extern "C" int reversed_first() {
  int host[64], *data;
  for (int i = 0; i < 64; i++)
    host[i] = i;
  (void)gpu(Malloc)(&data, sizeof host);
  for (int round = 0; round < 3; round++) {
    (void)gpu(Memcpy)(data, host, sizeof host, gpu(MemcpyHostToDevice));
    reverse<<<1, 64>>>(data);
    (void)gpu(Memcpy)(host, data, sizeof host, gpu(MemcpyDeviceToHost));
  }
  (void)gpu(Free)(data);
  return host[0];
}

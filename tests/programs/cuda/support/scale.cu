#include "gpu.h"

__global__ void twice(int *cells) { cells[threadIdx.x] *= 2; }

void scale(int *on_device, int count, void *stream) {
  twice<<<1, count, 0, (gpu(Stream_t))stream>>>(on_device);
}

int *allocate(int count) {
  int *memory = nullptr;
  OK(gpu(Malloc)(&memory, count * sizeof(int)));
  return memory;
}

int last_of(const int *on_device, int count) {
  int value = 0;
  OK(gpu(Memcpy)(&value, on_device + count - 1, sizeof value, gpu(MemcpyDeviceToHost)));
  return value;
}

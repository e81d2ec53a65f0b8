#include "gpu.h"

__device__ int factor = 1;
__managed__ int calls = 100;
static __device__ int own = 2;

__device__ int scaled(int value) { return calls++, factor * value; }

static __global__ void apply(int *cell) { *cell = own; }

int other_own() {
  Managed<int> cell;
  apply<<<1, 1>>>(cell);
  finish();
  return *cell;
}

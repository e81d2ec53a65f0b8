// Relocatable device code calls functions and shares variables across sources.
// FLAGS: -fgpu-rdc
// SOURCES: support/library.cu
#include "gpu.h"

__device__ int scaled(int value);
extern __device__ int factor;
extern __managed__ int calls;
static __device__ int own = 1;
int other_own();

static __global__ void apply(int *cell) { *cell = scaled(*cell) + own; }

int main() {
  Managed<int> cell;
  *cell = 7;
  int three = 3;
  OK(gpu(MemcpyToSymbol)(factor, &three, sizeof three));
  apply<<<1, 1>>>(cell);
  finish();
  CHECK(*cell == 22 && calls == 101 && other_own() == 2);
  return check_status();
}

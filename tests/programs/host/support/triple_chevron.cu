// CUDA's language on the OpenMP runtime, with parameters of mixed sizes.
#include <ferry.h>
#include <stdio.h>

__global__ void add(int *sum, char small, double large) {
  __scoped_atomic_fetch_add(sum, small + (int)large, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

int main() {
  int *sum = (int *)llvm_omp_target_alloc_shared(sizeof(int), 0);
  *sum = 0;
  add<<<3, 5>>>(sum, 1, 2.0);
  printf("%d\n", *sum);
}

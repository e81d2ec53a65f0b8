// A private variable in constant memory has its value.
// DEVICES: gpu
#include <omp.h>

#include "check.h"

int main(void) {
  int term = 23, sum = 0;
#pragma omp target uses_allocators(omp_const_mem_alloc) allocate(omp_const_mem_alloc : term)       \
    firstprivate(term) map(sum)
  for (int i = 0; i < 1024; i++)
    for (int j = 0; j < 1024; j++)
      sum += i + j + term;
  CHECK_EQ(sum, 1024 * 1024 * (1023 + 23));
  return check_status();
}

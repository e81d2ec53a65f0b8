#include "project.h"
#include <ferry.h>
#include <stdio.h>

enum { COUNT = 100 };

int main(void) {
  double values[COUNT], total;
#pragma omp target data map(alloc : values)
  {
    fill(values, COUNT);
#pragma omp target teams distribute parallel for
    for (int i = 0; i < COUNT; i++)
      values[i] = square(values[i]);

    __tgt_set_info_flag(FERRY_INFO_KERNELS);
    total = sum(values, COUNT);
    __tgt_set_info_flag(0);
  }
  printf("sum of squares: %g\n", total);
}

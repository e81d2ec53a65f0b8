// Every thread of a kernel calls a routine that shares a local array with a parallel loop. Such an
// array cannot live on a GPU thread's stack, so the device runtime takes it from the heap, which
// LIBOMPTARGET_HEAP_SIZE bounds.
#include <stdio.h>

enum { ROWS = 2, LENGTH = 16384 };

static double row_sum(int row) {
  double scratch[LENGTH], sum = 0;
#pragma omp parallel for
  for (int i = 0; i < LENGTH; i++)
    scratch[i] = row + i % 2;
  for (int i = 0; i < LENGTH; i++)
    sum += scratch[i];
  return sum;
}

int main(void) {
  double sums[ROWS];
#pragma omp target teams distribute parallel for map(from : sums)
  for (int row = 0; row < ROWS; row++)
    sums[row] = row_sum(row);
  printf("sums: %g %g\n", sums[0], sums[1]);
}

#include <stdio.h>

void twice(double *values, int count);

int main(void) {
  double values[] = {1, 2, 3, 4};
  twice(values, 4);
#pragma omp target map(values)
  values[3] += 1;
  printf("last: %g\n", values[3]);
}

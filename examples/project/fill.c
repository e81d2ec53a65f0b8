#include "project.h"

double square(double x) { return x * x; }

void fill(double *values, int count) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < count; i++)
    values[i] = i + 1;
}

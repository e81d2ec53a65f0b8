#include "project.h"

double sum(const double *values, int count) {
  double total = 0;
#pragma omp target map(total)
  for (int i = 0; i < count; i++)
    total += values[i];
  return total;
}

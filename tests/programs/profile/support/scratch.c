// Each step allocates and frees its own array, so no directive around the loop could map it.
#include <stdio.h>
#include <stdlib.h>
#define N 4096
static double step(int k) {
  double s = 0, *w = malloc(N * sizeof *w);
#pragma omp target enter data map(alloc: w[:N])
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++) w[i] = k;
#pragma omp target teams distribute parallel for reduction(+: s)
  for (int i = 0; i < N; i++) s += w[i];
#pragma omp target exit data map(delete: w[:N])
  free(w);
  return s;
}
int main(void) {
  double s = 0;
  for (int k = 0; k < 20; k++) s += step(k);
  printf("%g\n", s);
}

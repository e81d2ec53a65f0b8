// A correct Jacobi solver that maps its arrays on every sweep. It moves about
// 65 MB where a `target data` region around the loop would move under 1 MB.
// OPT: -O0 -O3
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 128, SWEEPS = 100 };

static double sweep(double *u, double *next, double *f) {
  double change = 0;
#pragma omp target teams distribute parallel for collapse(2)                   \
    reduction(max : change) map(u[0 : N * N], next[0 : N * N])                 \
    map(to : f[0 : N * N])
  for (int i = 1; i < N - 1; i++)
    for (int j = 1; j < N - 1; j++) {
      int at = i * N + j;
      next[at] = (u[at - N] + u[at + N] + u[at - 1] + u[at + 1] + f[at]) / 4;
      change = fmax(change, fabs(next[at] - u[at]));
    }
  return change;
}

int main(void) {
  double *u = calloc(N * N, sizeof *u), *next = calloc(N * N, sizeof *next);
  double *f = malloc(N * N * sizeof *f), change = 0;
  for (int i = 0; i < N * N; i++)
    f[i] = 1;
  for (int k = 0; k < SWEEPS; k++) {
    change = sweep(u, next, f);
    double *old = u;
    u = next, next = old;
  }
  printf("change %.4f, centre %.4f\n", change, u[N * N / 2 + N / 2]);
}

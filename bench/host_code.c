// Work for measuring what checking costs the host. It prints "name<TAB>microseconds" lines.
//   stencil   sweeps over arrays that no device knows
//   mapped    the same sweeps while the arrays are mapped, after a kernel has written one of them
//   sort      a recursive sort, which is mostly branches and calls
//   rows      one launch that can reach 10,000 small mappings
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 1024, SWEEPS = 100, KEYS = 1 << 20, ROWS = 10000, LAUNCHES = 200 };

static void report(const char *name, double start, int count) {
  printf("%s\t%f\n", name, (omp_get_wtime() - start) * 1e6 / count);
}

static void sweep(const char *name, double *u, double *next) {
  double start = omp_get_wtime();
  for (int step = 0; step < SWEEPS; step++) {
    for (int i = 1; i < SIDE - 1; i++)
      for (int j = i * SIDE + 1; j < (i + 1) * SIDE - 1; j++)
        next[j] = (u[j - 1] + u[j + 1] + u[j - SIDE] + u[j + SIDE]) / 4;
    double *old = u;
    u = next, next = old;
  }
  report(name, start, SWEEPS);
}

static void sort(int *keys, int count) {
  if (count < 2)
    return;
  int pivot = keys[count / 2], low = 0, high = count - 1;
  for (;; low++, high--) {
    while (keys[low] < pivot)
      low++;
    while (keys[high] > pivot)
      high--;
    if (low >= high)
      break;
    int old = keys[low];
    keys[low] = keys[high], keys[high] = old;
  }
  sort(keys, low), sort(keys + low, count - low);
}

static void rows(void) {
  int **row = malloc(ROWS * sizeof *row);
#pragma omp target enter data map(to : row[0 : ROWS])
  for (int i = 0; i < ROWS; i++) {
    row[i] = calloc(16, sizeof **row);
#pragma omp target enter data map(to : row[i][0 : 16])
  }
  double start = omp_get_wtime();
  for (int i = 0; i < LAUNCHES; i++) {
#pragma omp target
    row[i][1]++;
  }
  report("rows", start, LAUNCHES);
  for (int i = 0; i < ROWS; i++) {
#pragma omp target exit data map(from : row[i][0 : 16])
  }
#pragma omp target exit data map(release : row[0 : ROWS])
}

int main(void) {
  double *u = calloc(SIDE * SIDE, sizeof *u), *next = calloc(SIDE * SIDE, sizeof *next);
  for (int i = 0; i < SIDE * SIDE; i++)
    u[i] = next[i] = i % 7;
  sweep("stencil", u, next);
#pragma omp target data map(to : u[0 : SIDE * SIDE], next[0 : SIDE * SIDE])
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < SIDE * SIDE; i++)
      u[i] += next[i];
#pragma omp target update from(u[0 : SIDE * SIDE])
    sweep("mapped", u, next);
  }

  int *keys = malloc(KEYS * sizeof *keys);
  for (int i = 0; i < KEYS; i++)
    keys[i] = rand();
  double start = omp_get_wtime();
  sort(keys, KEYS);
  report("sort", start, 1);
  rows();
  return keys[0] > keys[1] || u[SIDE + 1] < 0;
}

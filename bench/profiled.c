// Work for measuring the profiler: `profiled CASE COUNT [KIB]`. It prints "name<TAB>value" lines.
//   launch   COUNT empty kernels: one event each
//   mapped   COUNT kernels that map a number: five events each
//   solver   COUNT kernels of a millisecond, each of which maps three arrays of KIB as jacobi.c does
//   check    COUNT tests like the runtime's for an observer: a load and a branch that is not taken
#include <omp.h>

#include "memory.h"

static void solve(long count, long length) {
  double *u = calloc(length, sizeof *u), *next = calloc(length, sizeof *next);
  double *f = malloc(length * sizeof *f);
  for (long i = 0; i < length; i++)
    f[i] = i + 1;
  for (long step = 0; step < count; step++) {
#pragma omp target map(u[0 : length], next[0 : length]) map(to : f[0 : length])
    {
      double end = omp_get_wtime() + 1e-3;
      for (long i = 0; i < length; i += length / 64)
        next[i] = u[i] + f[i];
      while (omp_get_wtime() < end) {
      }
    }
    double *old = u;
    u = next, next = old;
  }
}

int main(int argc, char **argv) {
  if (argc < 3)
    return 2;
  long count = atol(argv[2]), total = 0;
#pragma omp target
  {}
  double start = omp_get_wtime();
  if (!strcmp(argv[1], "launch")) {
    for (long i = 0; i < count; i++) {
#pragma omp target
      {}
    }
  } else if (!strcmp(argv[1], "mapped")) {
    for (long i = 0; i < count; i++) {
#pragma omp target map(total)
      total++;
    }
  } else if (!strcmp(argv[1], "check")) {
    static volatile int is_observed;
    // Unrolled, so that the loop itself does not count.
#pragma unroll 16
    for (long i = 0; i < count; i++)
      if (is_observed)
        abort();
  } else if (!strcmp(argv[1], "solver") && argc > 3) {
    solve(count, atol(argv[3]) * 1024 / sizeof(double));
  } else {
    return 2;
  }
  printf("ns\t%f\npeak_kib\t%ld\n", (omp_get_wtime() - start) * 1e9 / count, status_kib("VmHWM:"));
}

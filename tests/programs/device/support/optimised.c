// One kernel for each thing that OpenMPOpt should make of the device runtime.
#include <omp.h>

void triad(int n, double *a, const double *b) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++)
    a[i] += 3 * b[i];
}

// Nothing can read the last values that `simd` gives these counters.
void grid(int n, double *a) {
#pragma omp target teams distribute parallel for simd collapse(2)
  for (int row = 0; row < n; row++)
    for (int i = 0; i < n; i++)
      a[row * n + i] = 0;
}

// It becomes an SPMD kernel, with `scale` in shared memory.
void rows(int n, double *a) {
#pragma omp target teams distribute
  for (int row = 0; row < n; row++) {
    double scale = a[row];
#pragma omp parallel for
    for (int i = 0; i < n; i++)
      a[n + row * n + i] *= scale;
  }
}

static void fill(int *cell) { *cell = 2; }

static int local(void) {
  int cell;
  fill(&cell);
  return cell;
}

// The setter keeps it generic, so it gets a state machine of its own.
void generic(int *out) {
#pragma omp target
  {
    omp_set_dynamic(0);
#pragma omp parallel
    out[omp_get_thread_num()] = local();
  }
}

void queries(int *out) {
#pragma omp target parallel
  *out = 1000 * omp_get_level() + 10 * omp_get_team_size(0) + omp_in_final();
}

int main(void) {}

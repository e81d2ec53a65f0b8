// Each function needs every copy that it makes, though each looks wasteful in some way.
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

enum { N = 1024, STEPS = 20 };

static double *filled(double value) {
  double *data = malloc(N * sizeof *data);
  for (int i = 0; i < N; i++)
    data[i] = value + i;
  return data;
}

static void small_items(double *data) {
  double few[127] = {1};
#pragma omp target data map(to : data[0 : N])
  for (int step = 0; step < STEPS; step++) {
    double sum = 0;
#pragma omp target parallel for num_threads(2) reduction(+ : sum) map(few)
    for (int i = 0; i < N; i++)
      sum += data[i] * few[0];
  }
}

// The halo stays the same until the wave reaches it.
static void late_wave(double *halo, double *field) {
#pragma omp target data map(alloc : halo[0 : N]) map(field[0 : N])
  for (int step = 0; step < STEPS; step++) {
    halo[77] = step < 17 ? 0 : step;
#pragma omp target update to(halo[0 : N])
#pragma omp target
    field[step] += halo[77] + 1;
  }
}

static void polled_flags(double *field) {
  int failed[N] = {0};
#pragma omp target data map(field[0 : N]) map(to : failed)
  for (int step = 0; step < STEPS; step++) {
#pragma omp target
    if (field[step]++ < 0)
      failed[step] = 1;
#pragma omp target update from(failed)
    CHECK(!failed[step]);
  }
}

// Each trial starts from the same state, and gives the same result.
static void trials(double *state, double *result) {
#pragma omp target data map(alloc : state[0 : N], result[0 : N])
  for (int trial = 0; trial < STEPS; trial++) {
#pragma omp target update to(state[0 : N])
#pragma omp target
    {
      state[77]++;
      for (int i = 0; i < N; i++)
        result[i] = state[i];
    }
#pragma omp target update from(result[0 : N])
  }
}

static void rolled_back(double *state) {
#pragma omp target data map(state[0 : N])
  for (int step = 0; step < STEPS; step++) {
#pragma omp target
    state[step]++;
#pragma omp target update from(state[0 : N])
#pragma omp target
    state[77] = -1;
#pragma omp target update to(state[0 : N])
#pragma omp target
    state[0]++;
  }
}

// The host changes one element, and the last snapshot is the same as the final copy.
static void boundaries(double *field) {
#pragma omp target data map(field[0 : N])
  for (int step = 0; step < STEPS; step++) {
#pragma omp target
    field[step]++;
#pragma omp target update from(field[0 : N])
    field[77]++;
#pragma omp target update to(field[0 : N])
  }
}

static void streamed(void) {
  double *all = calloc(STEPS * N, sizeof *all);
  for (int part = 0; part < STEPS; part++) {
#pragma omp target map(all[part * N : N])
    all[part * N] = 1;
  }
}

double global[N];
#pragma omp declare target(global)

struct grid {
  double *cells, *stored;
};

// No kernel is given these arrays, but kernels reach them.
static void indirect(double *cells, double *stored) {
  struct grid mesh = {cells};
  global[3] = 1;
#pragma omp target update to(global)
#pragma omp target enter data map(to : mesh, mesh.cells[0 : N]) map(alloc : stored[0 : N])
#pragma omp target
  mesh.stored = stored;
#pragma omp target update to(stored[0 : N])
  double sum = 0;
#pragma omp target map(from : sum)
  sum = mesh.cells[1] + mesh.stored[2] + global[3];
  CHECK(sum == cells[1] + stored[2] + 1);
#pragma omp target exit data map(release : mesh.cells[0 : N], mesh, stored[0 : N])
}

// These go to a library, which on a device that runs on the CPU is simply a function.
static void lent(double *first, double *second) {
#pragma omp target data map(to : first[0 : N]) map(from : second[0 : N])
  {
    double *to = omp_get_mapped_ptr(second, 0);
#pragma omp target data use_device_ptr(first)
    memcpy(to, first, N * sizeof *to);
  }
  CHECK(second[5] == first[5]);
}

static void same_bytes_to_two_places(double *ones) {
  int host = omp_get_initial_device();
  double *a = omp_target_alloc(N * sizeof *a, 0), *b = omp_target_alloc(N * sizeof *b, 0);
  omp_target_memcpy(a, ones, N * sizeof *a, 0, 0, 0, host);
  omp_target_memcpy(b, ones, N * sizeof *b, 0, 0, 0, host);
#pragma omp target is_device_ptr(a, b)
  a[0] += b[0];
  omp_target_memcpy(ones, a, N * sizeof *a, 0, 0, host, 0);
  omp_target_free(a, 0);
  omp_target_free(b, 0);
}

static void deferred(double *first, double *second) {
#pragma omp target enter data map(to : first[0 : N]) nowait depend(out : first[0])
#pragma omp target enter data map(to : second[0 : N]) nowait depend(out : second[0])
  for (int step = 0; step < STEPS; step++) {
#pragma omp target nowait depend(inout : first[0]) depend(in : second[0])
    first[step] += second[step];
  }
#pragma omp target exit data map(from : first[0 : N]) map(release : second[0 : N])                 \
    depend(inout : first[0])
}

int main(void) {
  small_items(filled(1));
  late_wave(filled(2), filled(3));
  polled_flags(filled(4));
  trials(filled(5), filled(6));
  rolled_back(filled(7));
  boundaries(filled(8));
  streamed();
  indirect(filled(9), filled(10));
  lent(filled(11), filled(12));
  same_bytes_to_two_places(filled(13));
  deferred(filled(14), filled(15));
  return check_status();
}

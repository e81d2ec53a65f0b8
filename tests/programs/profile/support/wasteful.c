// Each function wastes something. The comment before a directive or call lists the advice that it
// must draw, as kind, variable and count, and no other advice may appear.
#include <omp.h>
#include <stdlib.h>

#include "check.h"

enum { N = 1024, STEPS = 20 };

static double *filled(double value) {
  double *data = malloc(N * sizeof *data);
  for (int i = 0; i < N; i++)
    data[i] = value + i;
  return data;
}

static void constant_input(double *table, double *sum) {
#pragma omp target data map(sum[0 : N])
  for (int step = 0; step < STEPS; step++) {
    // ADVICE: duplicate-transfer table 19, repeated-allocation table 19
#pragma omp target map(to : table[0 : N])
    sum[step] += table[step];
  }
}

static void two_kernels(double *input, double *middle, double *result) {
#pragma omp target map(to : input[0 : N]) map(from : middle[0 : N])
  for (int i = 0; i < N; i++)
    middle[i] = 2 * input[i];
  // ADVICE: duplicate-transfer input 1, round-trip middle 1
#pragma omp target map(to : input[0 : N], middle[0 : N]) map(from : result[0 : N])
  for (int i = 0; i < N; i++)
    result[i] = middle[i] + input[i];
}

static void read_only(double *weights) {
  double total = 0;
  // ADVICE: round-trip weights 1
#pragma omp target map(weights[0 : N], total)
  total = weights[7];
  CHECK(total == weights[7]);
}

static void refilled(double *buffer) {
  double total = 0;
  for (int step = 0; step < STEPS; step++) {
    buffer[5] = -step;
    // ADVICE: repeated-allocation buffer 19
#pragma omp target map(to : buffer[0 : N]) map(total)
    total += buffer[5];
  }
  CHECK_EQ(total, -190);
}

// The second send looks the same as the first, but it undoes what the kernel did.
static void reset(double *start) {
  for (int step = 0; step < STEPS; step++) {
    // ADVICE: repeated-allocation start 19
#pragma omp target map(to : start[0 : N])
    start[77] += 1;
  }
}

static void seldom_changed(double *rates, double *sum) {
#pragma omp target data map(alloc : rates[0 : N]) map(sum[0 : N])
  for (int step = 0; step < STEPS; step++) {
    if (step % 5 == 0)
      rates[77] = -step;
    // ADVICE: duplicate-transfer rates 16
#pragma omp target update to(rates[0 : N])
#pragma omp target
    sum[step] += rates[77];
  }
}

static void needless_updates(double *field, double *fixed) {
#pragma omp target data map(to : field[0 : N], fixed[0 : N])
  for (int step = 0; step < STEPS; step++) {
#pragma omp target
    field[0] += fixed[1];
    // ADVICE: round-trip fixed 20
#pragma omp target update from(field[0 : N], fixed[0 : N])
    // ADVICE: round-trip field 20
#pragma omp target update to(field[0 : N])
  }
}

static void fetched_again(double *once, double *busy) {
#pragma omp target data map(alloc : once[0 : N]) map(busy[0 : N])
  {
#pragma omp target
    for (int i = 0; i < N; i++)
      once[i] = -i;
    for (int step = 0; step < STEPS; step++) {
#pragma omp target
      busy[step]++;
      // ADVICE: duplicate-transfer once 19
#pragma omp target update from(once[0 : N])
    }
  }
}

static void never_used(double *spare, double *work, double *listed, double *used) {
  // ADVICE: unused-allocation spare 1, unused-transfer spare 1, unused-allocation work 1
#pragma omp target data map(to : spare[0 : N]) map(alloc : work[0 : N])
  // ADVICE: unused-allocation listed 1, unused-transfer listed 1
#pragma omp target map(used[0 : N]) map(to : listed[0 : N])
  used[0]++;
}

static void too_early_and_too_late(double *data) {
  // ADVICE: unused-transfer data 1
#pragma omp target enter data map(to : data[0 : N])
  data[0] = -1;
#pragma omp target update to(data[0 : N])
#pragma omp target
  data[1] = data[0];
  data[0] = -2;
  // ADVICE: unused-transfer data 1
#pragma omp target update to(data[0 : N])
#pragma omp target exit data map(delete : data[0 : N])
}

struct grid {
  int size;
  double *cells;
};

static void entered_each_step(struct grid *mesh) {
  for (int step = 0; step < STEPS; step++) {
    // ADVICE: round-trip mesh->cells 19, repeated-allocation mesh->cells 19
#pragma omp target enter data map(to : mesh->cells[0 : N])
    double *cells = mesh->cells;
#pragma omp target
    cells[step]++;
#pragma omp target exit data map(from : mesh->cells[0 : N])
  }
}

static void by_hand(double *table, double *deferred) {
  int host = omp_get_initial_device();
  double *other = omp_target_alloc(N * sizeof *other, 0);
  double *copy = omp_target_alloc(N * sizeof *copy, 0);
  for (int step = 0; step < STEPS; step++) {
    // ADVICE: repeated-allocation scratch 19
    double *scratch = omp_target_alloc(2 * N * sizeof *scratch, 0);
    // ADVICE: duplicate-transfer table 19
    omp_target_memcpy(copy, table, N * sizeof *copy, 0, 0, 0, host);
    // ADVICE: duplicate-transfer deferred 19
    omp_target_memcpy_async(other, deferred, N * sizeof *other, 0, 0, 0, host, 0, NULL);
#pragma omp taskwait
#pragma omp target is_device_ptr(copy, other, scratch)
    scratch[0] = copy[step] + other[step];
    omp_target_free(scratch, 0);
  }
  omp_target_free(copy, 0);
  omp_target_free(other, 0);
}

int main(void) {
  constant_input(filled(1), filled(2));
  two_kernels(filled(3), filled(4), filled(5));
  read_only(filled(6));
  refilled(filled(7));
  reset(filled(8));
  seldom_changed(filled(9), filled(10));
  needless_updates(filled(11), filled(12));
  fetched_again(filled(13), filled(14));
  never_used(filled(15), filled(16), filled(17), filled(18));
  too_early_and_too_late(filled(19));
  entered_each_step(&(struct grid){N, filled(20)});
  by_hand(filled(21), filled(22));
  return check_status();
}

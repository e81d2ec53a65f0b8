// All that a vendor's driver and toolkit do for a program, from its first constructor to its last
// destructor. The vendors' suites also build it ahead of time, and run it on the stand-in drivers.
//
// DEVICES: gpu
//
// RUN: whole
//
// RUN: profiled
// ENV: LIBOMPTARGET_PROFILE=timeline.json
//
// RUN: recorded
// ENV: LIBOMPTARGET_RECORD=1
//
// RUN: fault
// ARGS: fault
// STATUS: failure
// STDERR: kernel .* of the directive at .*driver\.cpp:\d+
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <omp.h>

#include "check.h"

// Clang's own link has no code for the intrinsics.
#ifndef MATHS
#define MATHS(function) __builtin_##function
#endif

#pragma omp declare target
struct Resident {
  int value;
  Resident() : value(omp_is_initial_device() ? 0 : 42) {}
  ~Resident() {
    if (!omp_is_initial_device() && omp_get_device_num() == 0)
      printf("device destructor sees %d\n", value);
  }
} resident;
#pragma omp end declare target

// It is made before the first target region, so it outlives any exit handler registered by that.
struct Late {
  ~Late() {
#pragma omp target
    resident.value++;
  }
} late;

static void maths_and_heap() {
  double x = 0.5, results[3];
#pragma omp target map(from : results)
  {
    double *cell = (double *)malloc(sizeof *cell);
    *(volatile double *)cell = x;
    results[0] = std::sin(*cell), results[1] = MATHS(exp)(x), results[2] = sqrtf(x * 4);
    free(cell);
    printf("constructed with %d\n", resident.value);
  }
  CHECK(std::fabs(results[0] - std::sin(x)) < 1e-14 && std::fabs(results[1] - std::exp(x)) < 1e-14);
  CHECK(results[2] == sqrtf(2));
}

static void maths_with_other_results() {
  double x = -2.5, infinity = INFINITY, whole[2], part[2], sine, cosine;
  long away, even;
#pragma omp target map(from : whole, part, sine, cosine, away, even)
  {
    away = MATHS(lround)(x), even = MATHS(lrint)(x);
    part[0] = MATHS(modf)(x, &whole[0]), part[1] = MATHS(modf)(infinity, &whole[1]);
    MATHS(sincos)(x, &sine, &cosine);
  }
  CHECK(away == -3 && even == -2);
  CHECK(whole[0] == -2 && part[0] == -0.5 && whole[1] == infinity && part[1] == 0);
  CHECK(std::fabs(sine - std::sin(x)) < 1e-14 && std::fabs(cosine - std::cos(x)) < 1e-14);
}

static void asynchronous_chain() {
  static int data[100000];
  for (int step = 0; step < 4; step++) {
#pragma omp target teams distribute parallel for nowait depend(inout : data) map(data) num_teams(2)
    for (int i = 0; i < 100000; i++)
      data[i] += i;
  }
#pragma omp taskwait
  CHECK_EQ(data[99999], 4 * 99999);
}

static void copy_between_devices() {
  int host = omp_get_initial_device(), last = omp_get_num_devices() - 1, sent = 7, received = 0;
  void *from = omp_target_alloc(sizeof sent, 0), *to = omp_target_alloc(sizeof sent, last);
  CHECK_EQ(omp_target_memcpy(from, &sent, sizeof sent, 0, 0, 0, host), 0);
  CHECK_EQ(omp_target_memcpy(to, from, sizeof sent, 0, 0, last, 0), 0);
  CHECK_EQ(omp_target_memcpy(&received, to, sizeof sent, 0, 0, host, last), 0);
  CHECK_EQ(received, 7);
  omp_target_free(from, 0), omp_target_free(to, last);
}

int main(int argc, char **argv) {
  if (run_is(argc, argv, "fault")) {
    int *nowhere = (int *)8, copied = 0;
#pragma omp target is_device_ptr(nowhere) map(copied)
    *nowhere = copied;
    return 0;
  }
  maths_and_heap();
  maths_with_other_results();
  asynchronous_chain();
  copy_between_devices();
  return check_status();
}

// Full debug information changes no result. Optimised NVPTX code gets it only with the last flag.
// DEVICES: gpu
// OPT: -O0 -O2
// FLAGS: --cuda-noopt-device-debug
//
// RUN: critical
// ARGS: critical
//
// RUN: reductions
// ARGS: reductions
#include <omp.h>
#include <string.h>

#include "check.h"

static void shared_variables(void) {
  int count = 0, first = 0, seen[40];
#pragma omp target parallel for map(count)
  for (int i = 0; i < 15; i++) {
#pragma omp critical
    count += 1;
  }
  CHECK_EQ(count, 15);

#pragma omp target parallel num_threads(40) map(first) map(from : seen)
  {
    int before = first;
#pragma omp barrier
#pragma omp masked
    first = 7;
#pragma omp barrier
    seen[omp_get_thread_num()] = before + first;
  }
  CHECK_EQ(seen[39], 7);
}

static void copies_of_a_team(void) {
  unsigned term = 27;
  long sum = 0, both[2] = {0, 0};
  double most = 0;
#pragma omp target teams distribute reduction(+ : sum)
  for (int i = 0; i < 10; i++) {
#pragma omp parallel for reduction(+ : sum)
    for (int j = 0; j < 100; j++)
      sum += term;
  }
  CHECK_EQ(sum, 27000);

#pragma omp target map(both, most)
#pragma omp teams distribute reduction(+ : both) reduction(max : most)
  for (int i = 0; i < 10; i++) {
    both[0]++;
#pragma omp parallel for reduction(+ : both) reduction(max : most)
    for (int j = 0; j < 100; j++) {
      both[j % 2] += 2;
      most = most > i * j ? most : i * j;
    }
  }
  CHECK_EQ(both[0], 1010);
  CHECK_EQ(both[1], 1000);
  CHECK(most == 891);
}

int main(int argc, char **argv) {
  strcmp(argv[1], "critical") == 0 ? shared_variables() : copies_of_a_team();
  return check_status();
}

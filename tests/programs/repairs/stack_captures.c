// The regions in a task, or in a `teams loop` that calls a function, reach the variables around them.
// OPT: -O0 -O2
//
// RUN: teams-loop
//
// RUN: tasks
// ARGS: tasks
#include "check.h"

static int twice(int x) { return 2 * x; }

static void teams_loop(int n) {
  int storage[3][40] = {0}, *a = storage[0], *b = storage[1], *c = storage[2];
  int sum = 0, most = 0;
  for (int i = 0; i < 40; i++)
    a[i] = i, b[i] = 1;

#pragma omp target teams loop map(a[0:40], b[0:40], c[0:40]) reduction(+ : sum) reduction(max : most)
  for (int i = 0; i < 40; i++) {
    int own = twice(i), part = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int j = 0; j < 9; j++)
      sum += a[j] * b[i] + n;
#pragma omp parallel for num_threads(5) reduction(+ : part) reduction(max : most)
    for (int j = 0; j < 9; j++) {
      part += b[j] + own;
      most = most > a[i] + n ? most : a[i] + n;
    }
    c[i] = part;
  }
  CHECK_EQ(sum, 40 * (36 + 45));
  CHECK_EQ(most, 44);
  CHECK_EQ(c[39], 9 * 79);
}

#define ROWS(result)                                                                               \
  for (int i = 0; i < 6; i++) {                                                                    \
    int bits = 0;                                                                                  \
    _Pragma("omp parallel for num_threads(20) reduction(| : bits)")                                \
    for (int j = 0; j < 5; j++)                                                                    \
      bits |= 1 << (i + j) % 7;                                                                    \
    result[i] = bits;                                                                              \
  }

static void tasks(void) {
  int results[3][6] = {0};
#pragma omp target map(results)
#pragma omp task default(shared)
  ROWS(results[0])

#pragma omp target map(results)
#pragma omp task default(shared) depend(inout : results)
  ROWS(results[1])

#pragma omp target map(results)
#pragma omp taskloop default(shared)
  ROWS(results[2])

  for (int kind = 0; kind < 3; kind++) {
    CHECK_EQ(results[kind][1], 62);
    CHECK_EQ(results[kind][5], 103);
  }
}

int main(int argc, char **argv) {
  run_is(argc, argv, "tasks") ? tasks() : teams_loop(4 + argc);
  return check_status();
}

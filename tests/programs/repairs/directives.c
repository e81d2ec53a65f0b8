// Directives that clang compiles into something else than they say.
//
// RUN: last-values
//
// RUN: teams-loop
// ARGS: teams-loop
#include "check.h"

static void last_values(int n) {
  int last = -1, stepped = 0, both = 5, *pointer = 0, index;
#pragma omp target teams distribute parallel for simd lastprivate(last, index)
  for (index = 2; index < n; index++)
    last = 2 * index;
  CHECK_EQ(last, 2 * n - 2);
  CHECK_EQ(index, n);

#pragma omp target parallel for linear(stepped : 2) lastprivate(pointer)
  for (int i = 0; i < n; i++)
    stepped += 2, pointer = (int *)8 + i;
  CHECK_EQ(stepped, 2 * n);
  CHECK_EQ(pointer, (int *)8 + n - 1);

#pragma omp target parallel for firstprivate(both) lastprivate(both) num_threads(1)
  for (int i = 0; i < n; i++)
    both += 2;
  CHECK_EQ(both, 5 + 2 * n);
}

static void teams_loop(int n) {
  int counts[300] = {0}, sum = 0;
#pragma omp target map(sum)
  {
#pragma omp teams loop bind(teams) reduction(+ : sum)
    for (int i = 0; i < n; i++) {
#pragma omp parallel for reduction(+ : sum)
      for (int j = 0; j < 10; j++)
        sum++;
      counts[i]++, sum++;
    }
  }
  CHECK_EQ(sum, 11 * n);
  for (int i = 0; i < n; i++)
    CHECK_EQ(counts[i], 1);
}

int main(int argc, char **argv) {
  if (run_is(argc, argv, "teams-loop"))
    teams_loop(300);
  else
    last_values(300);
  return check_status();
}

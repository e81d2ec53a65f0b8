// A loop over all teams and threads, and an empty region.
#include <stdio.h>

#ifndef CLAUSES
#define CLAUSES
#endif

enum { N = 1000 };

// No kernel uses it, so replay has no reason to warn of it.
static int unused;
#pragma omp declare target to(unused)

int main(void) {
  static int squares[N];
  for (int round = 0; round < 3; round++) {
#pragma omp target teams distribute parallel for map(tofrom : squares) CLAUSES
    for (int i = 0; i < N; i++)
      squares[i] += i * i;
  }
#pragma omp target
  {}
  printf("%d\n", squares[N - 1]);
  return squares[N - 1] != 3 * (N - 1) * (N - 1);
}

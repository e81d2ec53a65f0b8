// A correct loop nest whose neighbouring threads lie a whole row apart in memory.
#include <stdio.h>

enum { N = 512 };

static double a[N][N];

int main(void) {
#pragma omp target teams distribute parallel for collapse(2)
  for (int j = 0; j < N; j++)
    for (int i = 0; i < N; i++)
      a[i][j] += i + j;
  printf("%g\n", a[N - 1][N - 1]);
}

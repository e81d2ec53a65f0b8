// Sequential code calls a maths function that stores through a pointer once, and not once for each thread.
// DEVICES: gpu
#include "check.h"
#include <math.h>

enum { N = 64 };

int main(void) {
  double seen[N], start = 7.5;
#pragma omp target teams num_teams(1) map(from : seen)
  {
    double whole;
#pragma omp parallel for
    for (int i = 0; i < N; i++)
      if (i == 0)
        whole = start;
    modf(whole / 2, &whole);
#pragma omp parallel for
    for (int i = 0; i < N; i++)
      seen[i] = whole;
  }
  for (int i = 0; i < N; i++)
    CHECK(seen[i] == 3);
  return check_status();
}

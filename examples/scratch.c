// Each team shares a scratch array among its threads. The array is too large for shared memory, so
// the device runtime takes it from the heap, which LIBOMPTARGET_HEAP_SIZE bounds.
#include <stdio.h>

enum { TEAMS = 2, LENGTH = 16384 };

int main(void) {
  double sums[TEAMS];
#pragma omp target teams distribute num_teams(TEAMS) map(from : sums)
  for (int team = 0; team < TEAMS; team++) {
    double scratch[LENGTH], sum = 0;
#pragma omp parallel for
    for (int i = 0; i < LENGTH; i++)
      scratch[i] = team + i % 2;
    for (int i = 0; i < LENGTH; i++)
      sum += scratch[i];
    sums[team] = sum;
  }
  printf("sums: %g %g\n", sums[0], sums[1]);
}

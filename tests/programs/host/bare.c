// `ompx_bare` launches exactly the grid that it names.
// DEVICES: gpu
#include "support/host.h"
#include <ompx.h>

int main(void) {
  enum { TEAMS = 2 * 3 * 2, THREADS = 5 * 2 * 3 };
  int visits[TEAMS][THREADS] = {0}, wrong = 0;
#pragma omp target teams ompx_bare num_teams(2, 3, 2) thread_limit(5, 2, 3) map(visits)
  {
    int team = 0, thread = 0;
    for (int axis = 2; axis >= 0; axis--) {
      team = team * ompx_grid_dim(axis) + ompx_block_id(axis);
      thread = thread * ompx_block_dim(axis) + ompx_thread_id(axis);
    }
    visits[team][thread] += 1 + 10 * ompx_grid_dim(1) + 100 * ompx_block_dim(2);
  }
  for (int i = 0; i < TEAMS * THREADS; i++)
    wrong += visits[i / THREADS][i % THREADS] != 331;
  CHECK_EQ(wrong, 0);
  return check_status();
}

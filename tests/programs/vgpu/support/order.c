// Prints the order in which the threads of four teams ran.
#include <omp.h>
#include <stdio.h>

enum { TEAMS = 4, THREADS = 64 };

#pragma omp declare target
int launches;

static int name_of(int team, int thread) {
  int name = team * 100 + thread;
  return name;
}
#pragma omp end declare target

int main(void) {
  int order[TEAMS * THREADS], count = 0;
#pragma omp target teams num_teams(TEAMS) thread_limit(THREADS) map(order, count)
#pragma omp parallel
  order[__atomic_fetch_add(&count, 1, __ATOMIC_RELAXED)] =
      name_of(omp_get_team_num(), omp_get_thread_num());
  for (int i = 0; i < count; i++)
    printf("%d ", order[i]);

  // Each device has its own variables.
  for (int turn = 0; turn < 3; turn++) {
#pragma omp target device(turn % omp_get_num_devices()) map(from : count)
    count = ++launches;
    printf("\nlaunch %d", count);
  }
}

// Constructs for which the runtime needs memory or a lock, on more threads than an H100 holds at once.
// The virtual GPU has few teams alive, so there a small heap shows that none takes more than it needs.
// DEVICES: gpu
// OPT: -O0 -O2
//
// RUN: default-heap
//
// RUN: small-heap
// ARGS: frugal
// ENV: FERRY_VGPU_CORES=1 LIBOMPTARGET_HEAP_SIZE=4K
#include "check.h"

enum { TEAMS = 4400, THREADS = 64, ALL = TEAMS * THREADS };

static void copyprivate(int teams) {
  int right = 0;
#pragma omp target teams num_teams(teams) thread_limit(THREADS) map(right)
#pragma omp parallel
  {
    int number = 0;
    double values[3] = {0};
#pragma omp single copyprivate(number, values)
    number = 7, values[2] = omp_get_team_num();
#pragma omp atomic
    right += number == 7 && values[2] == omp_get_team_num();
  }
  CHECK_EQ(right, teams * THREADS);
}

static void large_copyprivate(void) {
  int right = 0;
#pragma omp target parallel num_threads(3) map(right)
  {
    char large[20000];
#pragma omp single copyprivate(large)
    memset(large, 5, sizeof large);
#pragma omp atomic
    right += large[0] == 5 && large[19999] == 5;
  }
  CHECK_EQ(right, 3);
}

// The reduction keeps all threads of a team alive at once.
static void lastprivate(int teams) {
  int last = 0, count = 0, n = 2 * teams * THREADS - 5;
  struct {
    long values[16];
  } wide = {0};
#pragma omp target teams distribute parallel for num_teams(teams) thread_limit(THREADS)             \
    lastprivate(last, wide) map(last, wide) reduction(+ : count)
  for (int i = 0; i < n; i++)
    wide.values[15] = last = i, count++;
  CHECK_EQ(count, n);
  CHECK_EQ(last, n - 1);
  CHECK_EQ(wide.values[15], n - 1);
}

// Every thread makes a task, and holds a block at the barrier.
static void allocations(void) {
  long sum = 0;
#pragma omp target teams num_teams(TEAMS) thread_limit(THREADS) reduction(+ : sum)
#pragma omp parallel reduction(+ : sum)
  {
    int *block = malloc(16 * sizeof *block);
#pragma omp task
    block[15] = 3;
#pragma omp barrier
    sum += block[15];
    free(block);
  }
  CHECK_EQ(sum, 3 * ALL);
}

// One thread of each team competes for the same lock.
static void contention(void) {
  int count = 0;
#pragma omp target teams num_teams(TEAMS) map(count)
#pragma omp parallel num_threads(1)
#pragma omp critical
#pragma omp atomic
  count++;
  CHECK_EQ(count, TEAMS);
}

int main(int argc, char **argv) {
  int is_frugal = run_is(argc, argv, "frugal");
  copyprivate(is_frugal ? 3 : TEAMS);
  lastprivate(is_frugal ? 3 : TEAMS);
  if (!is_frugal)
    large_copyprivate(), allocations(), contention();
  return check_status();
}

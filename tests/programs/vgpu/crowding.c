// More host threads start when teams wait for each other, and not because the machine is busy.
//
// DEVICES: gpu
// FLAGS: -fopenmp-extensions -D_GNU_SOURCE
// ENV: FERRY_VGPU_CORES=2
// SEEDS: no
#include "check.h"
#include "support/gpu.h"
#include <sched.h>
#include <sys/stat.h>

static int host_threads(void) {
  struct stat tasks;
  CHECK_EQ(stat("/proc/self/task", &tasks), 0);
  return tasks.st_nlink - 2;
}

// With more teams than slots, a team waits for one that is writing its slot, on the other core.
static void a_reduction_on_one_processor_needs_no_more_cores(void) {
  enum { TEAMS = 100000 };
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  long sum = 0;
#pragma omp target teams num_teams(TEAMS) thread_limit(32) reduction(+ : sum)
  sum += 1;
  CHECK_EQ(sum, TEAMS);
  CHECK_EQ(host_threads(), 2);
}

static void teams_that_wait_for_each_other_get_them(void) {
  enum { TEAMS = 37 };
  int arrived = 0;
  KERNEL(TEAMS, 1, map(arrived)) {
    __atomic_fetch_add(&arrived, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(&arrived, __ATOMIC_RELAXED) < TEAMS) {}
  }
  CHECK(arrived == TEAMS && host_threads() >= TEAMS);
}

int main(void) {
  a_reduction_on_one_processor_needs_no_more_cores();
  teams_that_wait_for_each_other_get_them();
  return check_status();
}

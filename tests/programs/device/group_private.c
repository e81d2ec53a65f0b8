// The memory of `dyn_groupprivate`, in shared memory and with each fallback.
// DEVICES: gpu
// CLANG: 23
// FLAGS: -fopenmp-version=61 -Wno-openmp-future -Wno-source-uses-openmp
//
// RUN: fits
// ARGS: fits
//
// RUN: too-large
// STATUS: failure
// LAUNCHES: none
// STDERR: shared memory
#include <omp.h>

#include "check.h"

#define TEAMS 5
#define THREADS 64
#define GROUP omp_access_cgroup

struct Seen {
  size_t bytes;
  omp_memspace_handle_t space;
  int is_shared, sum;
};

// Each thread reads what another has left at the end of the team's memory.
static void exchange(struct Seen *seen) {
  size_t bytes = omp_get_dyn_gprivate_size(GROUP);
  int *slots = bytes ? omp_get_dyn_gprivate_ptr(bytes - THREADS * sizeof(int), GROUP) : NULL;
  int sum = omp_get_dyn_gprivate_ptr(0, GROUP) ? 0 : -1;
  if (slots) {
#pragma omp parallel for
    for (int i = 0; i < THREADS; i++)
      slots[i] = i + omp_get_team_num();
#pragma omp parallel for reduction(+ : sum)
    for (int i = 0; i < THREADS; i++)
      sum += ((int *)omp_get_dyn_gprivate_ptr(bytes, GROUP))[-1 - i];
  }
  *seen = (struct Seen){bytes, omp_get_dyn_gprivate_memspace(GROUP),
                        omp_get_dyn_gprivate_nofb_ptr(0, GROUP) != NULL, sum};
}

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#define EXPECT(clause, size, memory_space)                                                         \
  do {                                                                                             \
    struct Seen seen[TEAMS];                                                                       \
    PRAGMA(omp target teams num_teams(TEAMS) thread_limit(THREADS) map(from : seen) clause)        \
    exchange(&seen[omp_get_team_num()]);                                                           \
    for (int team = 0; team < TEAMS; team++) {                                                     \
      CHECK_EQ(seen[team].bytes, size);                                                            \
      CHECK_EQ(seen[team].space, memory_space);                                                    \
      CHECK_EQ(seen[team].is_shared, memory_space == omp_cgroup_mem_space);                        \
      CHECK_EQ(seen[team].sum, size ? THREADS * (THREADS - 1) / 2 + THREADS * team : -1);          \
    }                                                                                              \
  } while (0)

int main(int count, char **words) {
  size_t limit = omp_get_gprivate_limit(omp_get_default_device(), GROUP), more = limit + 4;
  CHECK(limit >= 48 << 10 && omp_get_gprivate_limit(omp_get_initial_device(), GROUP) == 0);
  if (count == 1)
    EXPECT(dyn_groupprivate(fallback(abort) : more), more, omp_cgroup_mem_space);
  EXPECT(, 0, omp_null_mem_space);
  EXPECT(dyn_groupprivate(1000), 1000, omp_cgroup_mem_space);
  EXPECT(dyn_groupprivate(more), more, omp_default_mem_space);
  EXPECT(dyn_groupprivate(fallback(null) : more), 0, omp_null_mem_space);
  return check_status();
}

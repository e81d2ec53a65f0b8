// A variable with a predefined allocator has a copy for each thread or team that declares it.
// DEVICES: gpu
// OPT: -O0 -O2
#include <omp.h>

#include "check.h"

enum { TEAMS = 3, THREADS = 40 };

static void in_constant_memory(void) {
  int term = 23, sum = 0;
#pragma omp target uses_allocators(omp_const_mem_alloc) allocate(omp_const_mem_alloc : term)       \
    firstprivate(term) map(sum)
  for (int i = 0; i < 1024; i++)
    for (int j = 0; j < 1024; j++)
      sum += i + j + term;
  CHECK_EQ(sum, 1024 * 1024 * (1023 + 23));
}

static void for_each_thread(void) {
  int wrong = 0, fast, near[2];
#pragma omp target teams num_teams(TEAMS) map(wrong)                                               \
    uses_allocators(omp_low_lat_mem_alloc, omp_pteam_mem_alloc, omp_large_cap_mem_alloc)
#pragma omp parallel num_threads(THREADS) private(fast, near)                                      \
    allocate(omp_low_lat_mem_alloc : fast) allocate(omp_pteam_mem_alloc : near)
  {
    int own = omp_get_team_num() * THREADS + omp_get_thread_num(), large[3];
#pragma omp allocate(large) allocator(omp_large_cap_mem_alloc)
    fast = near[1] = large[2] = own;
#pragma omp barrier
#pragma omp atomic
    wrong += fast != own || near[1] != own || large[2] != own;
  }
  CHECK_EQ(wrong, 0);
}

static void for_each_team(void) {
  int sums[TEAMS] = {0};
#pragma omp target teams num_teams(TEAMS) map(sums)                                                \
    uses_allocators(omp_high_bw_mem_alloc, omp_pteam_mem_alloc)
  {
    int wide[THREADS], near[THREADS];
#pragma omp allocate(wide) allocator(omp_high_bw_mem_alloc)
#pragma omp allocate(near) allocator(omp_pteam_mem_alloc)
#pragma omp parallel for
    for (int i = 0; i < THREADS; i++)
      wide[i] = omp_get_team_num(), near[i] = 1;
    for (int i = 0; i < THREADS; i++)
      sums[omp_get_team_num()] += wide[i] + near[i];
  }
  for (int team = 0; team < TEAMS; team++)
    CHECK_EQ(sums[team], THREADS * (team + 1));
}

static void copied_for_each_team(void) {
  int counts[2] = {5, 7}, last = 0;
#pragma omp target teams num_teams(1) firstprivate(counts) allocate(omp_pteam_mem_alloc : counts)  \
    uses_allocators(omp_pteam_mem_alloc) map(last)
#pragma omp parallel num_threads(THREADS)
  {
#pragma omp atomic
    counts[1]++;
#pragma omp barrier
#pragma omp masked
    last = counts[1] - omp_get_num_threads();
  }
  CHECK_EQ(last, 7);
}

int main(void) {
  in_constant_memory();
  for_each_thread();
  for_each_team();
  copied_for_each_team();
  return check_status();
}

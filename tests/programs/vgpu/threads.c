// Grids, barriers, shared memory, warp operations and waiting, in kernels that use no runtime.
//
// DEVICES: gpu
// OPT: -O0 -O2
// FLAGS: -fopenmp-extensions
// RUN: plain
// RUN: one-core
// ENV: FERRY_VGPU_CORES=1
// SEEDS: no
// RUN: shuffled
// ENV: FERRY_VGPU_SEED=7
// SEEDS: no
#include "check.h"
#include "support/gpu.h"

#ifdef __gfx90a__
#define LANES 64
#else
#define LANES 32
#endif

#if GPU_PASS
#include "support/thread_kernels.h"
#endif

static void three_dimensions(void) {
  enum { THREADS = 5 * 3 * 2, TEAMS = 2 * 3 * 4 };
  int seen[TEAMS * THREADS] = {0};
#pragma omp target teams ompx_bare num_teams(2, 3, 4) thread_limit(5, 3, 2) map(seen)
  CALL(count_visit, seen, THREADS);
  for (int i = 0; i < TEAMS * THREADS; i++)
    CHECK_EQ(seen[i], 1);
}

static void three_kernels_share_two_arrays(void) {
  long a[3 * 1024], b[200], c[200];
  KERNEL(3, 1024, map(from : a)) CALL(reverse, a);
  KERNEL(1, 200, map(from : b)) CALL(rotate, b);
  KERNEL(1, 200, map(from : c)) CALL(reverse_and_rotate, c);
  for (int i = 0; i < 3 * 1024; i++)
    CHECK_EQ(a[i], i / 1024 * 1024 + 1023 - i % 1024);
  for (int i = 0; i < 200; i++) {
    CHECK_EQ(b[i], (i + 1) % 200);
    CHECK_EQ(c[i], 199 - (i + 1) % 200);
  }
}

static void shared_pointers_survive_in_memory(void) {
  int got[64], spaces = 0;
  KERNEL(1, 64, ompx_dyn_cgroup_mem(256) map(got, spaces)) CALL(follow_shared_pointers, got, &spaces);
  for (int t = 0; t < 64; t++)
    CHECK_EQ(got[t], (63 - t) * (t % 2 ? 100 : 1) + 7);
  CHECK_EQ(spaces, 7);
}

static void barriers_count_live_threads(void) {
  int total = 0;
  KERNEL(2, 150, map(total)) CALL(count_survivors, &total);
  CHECK_EQ(total, 67 + 2 * 67);
}

static void warp_operations(void) {
  int failed_line = 0;
  KERNEL(2, 128, map(failed_line)) CALL(use_warp, &failed_line);
  CHECK_EQ(failed_line, 0);
}

static void threads_wait_for_later_ones(void) {
  int flags[7] = {0};
  KERNEL(1, 6 * 64, map(flags)) CALL(wait_for_next, flags);
  CHECK_EQ(flags[0], 1);
}

static void teams_wait_for_later_ones(void) {
  int arrived = 0;
  KERNEL(3, 1, map(arrived)) {
    __atomic_fetch_add(&arrived, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(&arrived, __ATOMIC_RELAXED) < 3) {}
  }
  CHECK_EQ(arrived, 3);
}

// The loop has so many loads that its turns end before its polls have been counted.
static void teams_wait_while_they_read(void) {
  int arrived = 0, table[16 * 16] = {0}, sum = 0;
  KERNEL(3, 1, map(arrived, table, sum)) {
    __atomic_fetch_add(&arrived, 1, __ATOMIC_RELAXED);
#if GPU_PASS
    TEAM_BARRIER();
#endif
    int own = 0;
    for (unsigned i = 0; __atomic_load_n(&arrived, __ATOMIC_RELAXED) < 3; i++)
#pragma unroll
      for (int row = 0; row < 16; row++)
        own += table[16 * row + (i * row) % 16];
    __atomic_fetch_add(&sum, own, __ATOMIC_RELAXED);
  }
  CHECK(arrived == 3 && sum == 0);
}

static void lanes_share_a_lock(void) {
  int lock = 0, count = 0;
  KERNEL(2, 128, map(lock, count)) CALL(count_under_lock, &lock, &count);
  CHECK_EQ(count, 256);
}

int main(void) {
  three_dimensions();
  three_kernels_share_two_arrays();
  shared_pointers_survive_in_memory();
  barriers_count_live_threads();
  warp_operations();
  threads_wait_for_later_ones();
  teams_wait_for_later_ones();
  teams_wait_while_they_read();
  lanes_share_a_lock();
  return check_status();
}

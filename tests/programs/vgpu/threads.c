// Grids, barriers, shared memory, warp operations and waiting, in kernels that use no runtime.
//
// DEVICES: gpu
// OPT: -O0 -O2
// FLAGS: -fopenmp-extensions
// RUN: plain
// RUN: one-core
// ENV: FERRY_VGPU_CORES=1
// RUN: shuffled
// ENV: FERRY_VGPU_SEED=7
#include "check.h"
#include "support/gpu.h"
#include <omp.h>

#pragma omp begin declare target
ON_GPU(static __gpu_local int first[1024] __attribute__((loader_uninitialized));
       static __gpu_local long second[256] __attribute__((loader_uninitialized));
       extern __gpu_local int dynamic[];

       static int thread(void) { return __gpu_thread_id(0); }
       static uint64_t all_lanes(void) { return ~0ull >> (64 - __gpu_num_lanes()); }

       // Shared between kernels and not inlined, so that AMDGPU looks the arrays up in a table.
       __attribute__((noinline)) static int reversed_first(int value) {
         first[thread()] = value;
         __gpu_sync_threads();
         return first[__gpu_num_threads(0) - 1 - thread()];
       }

       __attribute__((noinline)) static long rotated_second(long value) {
         second[thread()] = value;
         __gpu_sync_threads();
         return second[(thread() + 1) % __gpu_num_threads(0)];
       }

       struct Holder { char tag; __gpu_local int *shared[2]; int last; };
       __attribute__((noinline)) static int follow(volatile struct Holder *holder, int which) {
         return *holder->shared[which] + holder->last;
       }

       __attribute__((noinline)) static uint64_t active(void) { return __gpu_lane_mask(); })
#pragma omp end declare target

static void three_dimensions(void) {
  enum { THREADS = 5 * 3 * 2, TEAMS = 2 * 3 * 4 };
  int seen[TEAMS * THREADS] = {0};
#pragma omp target teams ompx_bare num_teams(2, 3, 4) thread_limit(5, 3, 2) map(seen)
  {
    ON_GPU(int team = 0, index = 0; for (int axis = 2; axis >= 0; axis--) {
      team = team * __gpu_num_blocks(axis) + __gpu_block_id(axis);
      index = index * __gpu_num_threads(axis) + __gpu_thread_id(axis);
    } seen[team * THREADS + index] += 1 + (__gpu_lane_id() != index);)
  }
  for (int i = 0; i < TEAMS * THREADS; i++)
    CHECK_EQ(seen[i], 1);
}

static void three_kernels_share_two_arrays(void) {
  long a[3 * 1024], b[200], c[200];
  KERNEL(3, 1024, map(from : a)) {
    ON_GPU(int at = __gpu_block_id(0) * 1024 + thread(); a[at] = reversed_first(at);)
  }
  KERNEL(1, 200, map(from : b)) { ON_GPU(b[thread()] = rotated_second(thread());) }
  KERNEL(1, 200, map(from : c)) { ON_GPU(c[thread()] = rotated_second(reversed_first(thread()));) }
  for (int i = 0; i < 3 * 1024; i++)
    CHECK_EQ(a[i], i / 1024 * 1024 + 1023 - i % 1024);
  for (int i = 0; i < 200; i++) {
    CHECK_EQ(b[i], (i + 1) % 200);
    CHECK_EQ(c[i], 199 - (i + 1) % 200);
  }
}

static void shared_pointers_survive_in_memory(void) {
  int got[64], spaces = 0;
  KERNEL(1, 64, ompx_dyn_cgroup_mem(256) map(from : got) map(spaces)) {
    ON_GPU(int t = thread(); first[t] = t; dynamic[t] = 100 * t; __gpu_sync_threads();
           struct Holder holder = {1, {&first[63 - t], &dynamic[63 - t]}, 7};
           got[t] = follow(&holder, t % 2);
           void *volatile shared = (void *)(int *)&first[1], *volatile global = got;
           if (t == 0) spaces = __gpu_is_ptr_local(shared) + 2 * !__gpu_is_ptr_local(global) +
                                4 * !__gpu_is_ptr_private(global);)
  }
  for (int t = 0; t < 64; t++)
    CHECK_EQ(got[t], (63 - t) * (t % 2 ? 100 : 1) + 7);
  CHECK_EQ(spaces, 7);
}

static void barriers_count_live_threads(void) {
  int total = 0;
  KERNEL(2, 150, map(total)) {
    ON_GPU(if (thread() % 3 == 1) __gpu_exit(); if (thread() < 100) {
      first[thread()] = 1;
      __gpu_sync_threads();
      if (thread() == 0)
        for (int t = 0; t < 100; t++)
          __atomic_fetch_add(&total, t % 3 == 1 ? 0 : first[t], __ATOMIC_RELAXED);
    })
  }
  CHECK_EQ(total, 2 * 67);
}

// Each bit of the result is one check that some thread failed.
static void warp_operations(void) {
  int failed = 0;
  KERNEL(2, 128, map(failed)) {
    ON_GPU(uint64_t all = all_lanes(), odd = all & 0xaaaaaaaaaaaaaaaa;
           uint32_t lane = __gpu_lane_id(), lanes = __gpu_num_lanes(), base = thread() - lane;
           int wrong = __gpu_ballot(all, lane % 2) != odd;
           wrong |= (__gpu_shuffle_idx_u32(all, 5, thread(), lanes) != base + 5) << 1;
           wrong |= (__gpu_shuffle_idx_u32(all, 3, lane, 8) != lane / 8 * 8 + 3) << 2;
           wrong |= (__gpu_read_first_lane_f64(all, thread() + 0.5) != base + 0.5) << 3;
           wrong |= (__gpu_lane_sum_u32(all, lane) != lanes * (lanes - 1) / 2) << 4;
           wrong |= (__gpu_lane_scan_u32(all, 1) != lane + 1) << 5;
           ON_NVPTX(wrong |= (__gpu_match_any_u32(all, lane % 2) != (lane % 2 ? odd : odd / 2)) << 6;
                    wrong |= (__gpu_match_all_u64(all, base) != all) << 7;)
           // Lanes part at a branch, and meet again after it and in each iteration of a loop.
           if (lane % 2) wrong |= (active() != odd) << 8;
           wrong |= (active() != all) << 9;
           for (uint32_t round = 0; round <= lane % 4; round++) {
             uint64_t staying = all & 0x1111111111111111 * (15 >> round << round);
             wrong |= (active() != staying) << 10;
             if (lane % 2)
               wrong |= (active() != (staying & odd)) << 11;
           }
           wrong |= (active() != all) << 12;
           __atomic_fetch_or(&failed, wrong, __ATOMIC_RELAXED);)
  }
  CHECK_EQ(failed, 0);
}

// Thread 0 waits for thread 64, which waits for thread 128, and so on, each in its own way.
static void threads_wait_for_later_ones(void) {
  int flags[6] = {0};
  KERNEL(1, 6 * 64, map(flags)) {
    ON_GPU(int turn = thread() / 64, *next = &flags[turn + 1], one = 1; if (thread() % 64 == 0) {
      while (turn == 0 && !__atomic_load_n(next, __ATOMIC_ACQUIRE)) {}
      while (turn == 1 && !*(volatile int *)next) {}
      while (turn == 2 && !__atomic_compare_exchange_n(next, &one, 1, 0, 0, 0)) one = 1;
      while (turn == 3 && !__atomic_fetch_add(next, one - 1, __ATOMIC_RELAXED)) {}
      while (turn == 4 && !*next) { __gpu_thread_suspend(); __asm__ volatile("" ::: "memory"); }
      __atomic_store_n(&flags[turn], 1, __ATOMIC_RELEASE);
    })
  }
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

// The only kind of lock that lanes in lock step can share, with a warp operation inside.
static void lanes_share_a_lock(void) {
  int lock = 0, count = 0;
  KERNEL(2, 128, map(lock, count)) {
    ON_GPU(for (volatile int done = 0; !done;) {
      int open = 0;
      if (__atomic_compare_exchange_n(&lock, &open, 1, 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
        count += __builtin_popcountll(active());
        done = 1;
        __atomic_store_n(&lock, 0, __ATOMIC_RELEASE);
      }
    })
  }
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
  lanes_share_a_lock();
  return check_status();
}

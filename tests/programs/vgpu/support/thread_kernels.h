// The GPU's side of threads.c.
#pragma omp begin declare target

SHARED int first[1024];
SHARED long second[256];
extern __gpu_local int dynamic[];

static int thread(void) { return __gpu_thread_id(0); }

static void count_visit(int *seen, int threads) {
  int team = 0, index = 0;
  for (int axis = 2; axis >= 0; axis--) {
    team = team * __gpu_num_blocks(axis) + __gpu_block_id(axis);
    index = index * __gpu_num_threads(axis) + __gpu_thread_id(axis);
  }
  seen[team * threads + index] += 1 + (__gpu_lane_id() != index);
}

// Several kernels call these two, so AMDGPU code looks their arrays up in a table.
NOINLINE static int reversed(int value) {
  first[thread()] = value;
  __gpu_sync_threads();
  return first[__gpu_num_threads(0) - 1 - thread()];
}

NOINLINE static long rotated(long value) {
  second[thread()] = value;
  __gpu_sync_threads();
  return second[(thread() + 1) % __gpu_num_threads(0)];
}

static void reverse(long *out) {
  int at = __gpu_block_id(0) * __gpu_num_threads(0) + thread();
  out[at] = reversed(at);
}

static void rotate(long *out) { out[thread()] = rotated(thread()); }

static void reverse_and_rotate(long *out) { out[thread()] = rotated(reversed(thread())); }

struct Holder {
  char tag;
  __gpu_local int *shared[2];
  int last;
};

NOINLINE static int follow(volatile struct Holder *holder, int which) {
  return *holder->shared[which] + holder->last;
}

static void follow_shared_pointers(int *got, int *spaces) {
  int t = thread();
  first[t] = t;
  dynamic[t] = 100 * t;
  __gpu_sync_threads();
  struct Holder holder = {1, {&first[63 - t], &dynamic[63 - t]}, 7};
  got[t] = follow(&holder, t % 2);
  void *volatile shared = (int *)&first[1], *volatile global = got;
  if (t == 0)
    *spaces =
        __gpu_is_ptr_local(shared) + 2 * !__gpu_is_ptr_local(global) + 4 * !__gpu_is_ptr_private(global);
}

static void count_survivors(int *total) {
  if (thread() % 3 == 1)
    __gpu_exit();
  if (thread() >= 100)
    return;
  first[thread()] = __gpu_block_id(0) + 1;
  __gpu_sync_threads();
  for (int t = 0; thread() == 0 && t < 100; t++)
    __atomic_fetch_add(total, t % 3 == 1 ? 0 : first[t], __ATOMIC_RELAXED);
}

NOINLINE static uint64_t active(void) { return __gpu_lane_mask(); }

#define EXPECT(got, want) ((got) == (want) ? (void)0 : __atomic_store_n(failed_line, __LINE__, 0))

static void use_warp(int *failed_line) {
  uint32_t lane = __gpu_lane_id(), lanes = __gpu_num_lanes(), base = thread() - lane;
  uint64_t all = ~0ull >> (64 - lanes), odd = all & 0xaaaaaaaaaaaaaaaa;
  EXPECT(lanes, LANES);
  EXPECT(__gpu_ballot(all, lane % 2), odd);
  EXPECT(__gpu_shuffle_idx_u32(all, 5, thread(), lanes), base + 5);
  EXPECT(__gpu_shuffle_idx_u32(all, 3, lane, 8), lane / 8 * 8 + 3);
  EXPECT(__gpu_read_first_lane_f64(all, thread() + 0.5), base + 0.5);
#if __clang_major__ >= 23
#define __gpu_lane_sum_u32 __gpu_lane_add_u32
#define __gpu_lane_scan_u32 __gpu_prefix_scan_add_u32
#endif
  EXPECT(__gpu_lane_sum_u32(all, lane), lanes * (lanes - 1) / 2);
  EXPECT(__gpu_lane_scan_u32(all, 1), lane + 1);
#ifdef __NVPTX__
  EXPECT(__nvvm_match_any_sync_i32(all, lane % 2), lane % 2 ? odd : odd / 2);
  EXPECT(__nvvm_shfl_sync_up_i32(all, lane, 3, 0), lane < 3 ? lane : lane - 3);
  EXPECT(__nvvm_shfl_sync_down_i32(all, lane, 3, 0x181f), lane % 8 > 4 ? lane : lane + 3);
  EXPECT(__nvvm_shfl_sync_bfly_f32(all, lane, 5, 31), lane ^ 5);
  EXPECT(__nvvm_vote_any_sync(all, lane == 9) + 2 * __nvvm_vote_all_sync(all, lane != 9), 1);
  EXPECT(__nvvm_redux_sync_min(lane - 4, all), -4);
  EXPECT(__nvvm_redux_sync_umax(lane - 4, all), ~0u);
  EXPECT(__nvvm_bar0_popc(thread() % 4 == 0), 32);
  EXPECT(__nvvm_bar0_and(thread() != 70), 0);
  EXPECT(__nvvm_bar0_or(thread() == 70), 1);
  uint32_t below;
  __asm__("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
  EXPECT(below, (1u << lane) - 1);
  __asm__ volatile("bar.sync %0, 64;" ::"r"(1 + thread() / 64) : "memory");
#else
  EXPECT(__builtin_amdgcn_readlane(thread(), 7), base + 7);
  EXPECT(__builtin_amdgcn_ds_permute(4 * (lane + 1), lane), (lane + lanes - 1) % lanes);
  EXPECT(__builtin_amdgcn_ds_swizzle(lane, 0x041f), lane ^ 1);
  EXPECT(__builtin_amdgcn_ds_swizzle(lane, 0x801b), lane ^ 3);
#endif

  // Lanes part at a branch, and meet again after it and in each iteration of a loop.
  if (lane % 2)
    EXPECT(active(), odd);
  EXPECT(active(), all);
  for (uint32_t round = 0; round <= lane % 4; round++) {
    uint64_t staying = all & 0x1111111111111111ull * (15 >> round << round);
    EXPECT(active(), staying);
    if (lane % 2)
      EXPECT(active(), staying & odd);
  }
  EXPECT(active(), all);
}

// Thread 0 waits for thread 64, which waits for thread 128, and so on, each in its own way.
static void wait_for_next(int *flags) {
  int turn = thread() / 64, *next = &flags[turn + 1], one = 1;
  if (thread() % 64 != 0)
    return;
  while (turn == 0 && !__atomic_load_n(next, __ATOMIC_ACQUIRE)) {}
  while (turn == 1 && !*(volatile int *)next) {}
  while (turn == 2 && !__atomic_compare_exchange_n(next, &one, 1, 0, 0, 0))
    one = 1;
  while (turn == 3 && !__atomic_fetch_add(next, flags[6], __ATOMIC_RELAXED)) {}
  while (turn == 4 && !*next) {
    __gpu_thread_suspend();
    __asm__ volatile("" ::: "memory");
  }
  __atomic_store_n(&flags[turn], 1, __ATOMIC_RELEASE);
}

// The only kind of lock that lanes in lock step can share, with a warp operation inside.
static void count_under_lock(int *lock, int *count) {
  for (volatile int done = 0; !done;) {
    int open = 0;
    if (__atomic_compare_exchange_n(lock, &open, 1, 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
      *count += __builtin_popcountll(active());
      done = 1;
      __atomic_store_n(lock, 0, __ATOMIC_RELEASE);
    }
  }
}

#pragma omp end declare target

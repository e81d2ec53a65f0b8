// One thread hands a value of its own to the others, through each kind of memory that a team shares.
// DEVICES: gpu
#include "check.h"

enum { THREADS = 64 };

static int given[THREADS], seen[THREADS];

// The thread's own value is used after the barrier too, or it would be loaded only where it is stored.
#define BROADCAST(variable)                                                                        \
  _Pragma("omp parallel num_threads(THREADS)") {                                                   \
    int me = omp_get_thread_num(), mine = given[me];                                               \
    if (me == 0)                                                                                   \
      variable = mine;                                                                             \
    _Pragma("omp barrier") seen[me] = 100 * variable + mine;                                       \
  }

static void through_a_local(void) {
#pragma omp target teams num_teams(1) thread_limit(THREADS)
  {
    int first;
    BROADCAST(first)
  }
  CHECK_EQ(seen[9], 514);
}

static void through_the_heap(void) {
#pragma omp target teams num_teams(1) thread_limit(THREADS)
  {
    int *first = malloc(sizeof *first);
    BROADCAST(*first)
    free(first);
  }
  CHECK_EQ(seen[9], 514);
}

static void through_shared_memory(void) {
#pragma omp target teams num_teams(1) thread_limit(THREADS)
  {
    static int first __attribute__((loader_uninitialized));
#pragma omp allocate(first) allocator(omp_pteam_mem_alloc)
    BROADCAST(first)
  }
  CHECK_EQ(seen[9], 514);
}

static void through_a_private_variable(void) {
  int first;
#pragma omp target teams num_teams(1) thread_limit(THREADS) private(first)
  BROADCAST(first)
  CHECK_EQ(seen[9], 514);
}

int main(void) {
  for (int i = 0; i < THREADS; i++)
    given[i] = i + 5;
  through_a_local();
  through_the_heap();
  through_shared_memory();
  through_a_private_variable();
  return check_status();
}

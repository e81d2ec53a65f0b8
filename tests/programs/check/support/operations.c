// Races between kernels, copies and the ends of mappings.
#include "scenarios.h"
#include <omp.h>
#include <stdlib.h>
#include <unistd.h>

static void two_kernels(int bug) {
  int a[N] = {0}, b[N] = {0};
#pragma omp target data map(a, b)
  {
#pragma omp target teams distribute parallel for nowait depend(out : a[0])
    for (int i = 0; i < N; i++)
      a[i] = 1;
    // That the first has long finished orders nothing.
    usleep(20000);
#pragma omp target teams distribute parallel for nowait depend(in : a[bug])
    for (int i = 0; i < N; i++)
      b[i] = a[i]; // FINDS[all]: data-race a HELP depend(inout: a)
#pragma omp taskwait
  }
}

static void two_halves(int bug) {
  int halves[N] = {0};
#pragma omp target data map(halves)
  {
    for (int half = 0; half < 2; half++) {
#pragma omp target teams distribute parallel for nowait
      for (int i = 0; i < N / 2 + (bug && !half); i++)
        halves[half * N / 2 + i] += 1; // FINDS[all]: data-race halves
    }
#pragma omp taskwait
  }
}

static void early_update(int bug) {
  int result[N] = {0};
#pragma omp target data map(result)
  {
#pragma omp target teams distribute parallel for nowait
    for (int i = 0; i < N; i++)
      result[i] = i;
    if (!bug) {
#pragma omp taskwait
    }
#pragma omp target update from(result) // FINDS[all]: data-race result
#pragma omp taskwait
  }
}

static void early_unmap(int bug) {
  int kept[N] = {0};
#pragma omp target enter data map(to : kept)
#pragma omp target teams distribute parallel for nowait depend(out : kept[0])
  for (int i = 0; i < N; i++)
    kept[i] = i;
#pragma omp target exit data map(from : kept) depend(in : kept[bug]) // FINDS[all]: data-race kept
#pragma omp taskwait
}

static void host_threads(int bug) {
  int *common = calloc(2, sizeof *common);
#pragma omp parallel num_threads(2)
  {
    int slot = bug ? 0 : omp_get_thread_num();
    usleep(20000 * omp_get_thread_num());
#pragma omp target map(common[slot : 1])
    common[slot] += 1; // FINDS[all]: data-race common HELP threads
  }
  free(common);
}

static void ordered_by_the_host(int bug) {
  int value = 0;
#pragma omp target data map(value)
#pragma omp parallel num_threads(3)
  {
#pragma omp critical
#pragma omp target map(value)
    value++;
#pragma omp barrier
#pragma omp single
    {
#pragma omp taskgroup
#pragma omp task
#pragma omp target map(value) nowait
      value++;
#pragma omp target map(value) nowait depend(out : value)
      value++;
#pragma omp taskwait depend(in : value)
#pragma omp target map(value) nowait
      value++;
    }
#pragma omp masked
#pragma omp target map(value)
    value++;
  }
}

// Each task's array may lie where an earlier one's did.
static void same_addresses(int bug) {
#pragma omp parallel num_threads(2)
#pragma omp single
  for (int task = 0; task < 20; task++) {
#pragma omp task
    {
      int own[N];
#pragma omp target map(from : own)
      for (int i = 0; i < N; i++)
        own[i] = i;
    }
  }
}

// Each kernel waits for the other, so a checker that ran one at a time would hang.
static void side_by_side(int bug) {
  int flags[2] = {0};
#pragma omp target data map(flags)
#pragma omp parallel num_threads(2)
  {
    int me = omp_get_thread_num();
#pragma omp target
    {
      __atomic_store_n(&flags[me], 1, __ATOMIC_RELAXED);
      while (!__atomic_load_n(&flags[1 - me], __ATOMIC_RELAXED)) {
      }
    }
  }
}

MAIN({"all", two_kernels}, {"all", two_halves}, {"all", early_update}, {"all", early_unmap},
     {"all", host_threads}, {"all", ordered_by_the_host}, {"all", same_addresses},
     {"all", side_by_side})

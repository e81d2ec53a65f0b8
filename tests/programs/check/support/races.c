// Races within one kernel, and code that only works on the virtual GPU.
#include "scenarios.h"
#include <omp.h>
#include <stdlib.h>

enum { M = 1000 };

static void missing_reduction(int bug) {
  double sum = 0, top = 0, a[M];
  for (int i = 0; i < M; i++)
    a[i] = i;
  if (bug) {
#pragma omp target teams distribute parallel for map(to : a) map(sum, top)
    for (int i = 0; i < M; i++) {
      sum += a[i]; // FINDS[all]: data-race sum HELP reduction(+:sum)
      if (a[i] > top)
        top = a[i]; // FINDS[all]: data-race top HELP reduction(max:top)
    }
  } else {
#pragma omp target teams distribute parallel for map(to : a) reduction(+ : sum) reduction(max : top)
    for (int i = 0; i < M; i++) {
      sum += a[i];
      if (a[i] > top)
        top = a[i];
    }
  }
  sink = sum + top;
}

static void missing_private(int bug) {
  double t[1] = {0}, b[M];
  if (bug) {
#pragma omp target teams distribute parallel for map(from : b)
    for (int i = 0; i < M; i++) {
      t[0] = i; // FINDS[all]: data-race t HELP private(t)
      b[i] = 2 * t[0];
    }
  } else {
#pragma omp target teams distribute parallel for map(from : b) private(t)
    for (int i = 0; i < M; i++) {
      t[0] = i;
      b[i] = 2 * t[0];
    }
  }
}

static void histogram(int bug) {
  int bins[8] = {0};
#pragma omp target teams distribute parallel for map(bins)
  for (int i = 0; i < M; i++) {
    if (bug) {
      bins[i % 8]++; // FINDS[all]: data-race bins HELP `atomic`
    } else {
#pragma omp atomic
      bins[i % 8]++;
    }
  }
}

static void dependent_iterations(int bug) {
  int a[M + 1] = {0};
#pragma omp target teams distribute parallel for map(a)
  for (int i = 0; i < M; i++)
    a[i] = a[i + bug] + 1; // FINDS[all]: data-race a HELP iterations depend on each other
}

static void neighbouring_bytes(int bug) {
  char flags[M + 1] = {0};
#pragma omp target teams distribute parallel for map(flags)
  for (int i = 0; i < M; i++)
    memset(&flags[i], i, 1 + (bug && i == 501)); // FINDS[all]: data-race flags
}

static void missing_barrier(int bug) {
  int out[64];
#pragma omp target teams num_teams(1) thread_limit(128) map(from : out)
  {
    int tile[64];
#pragma omp parallel num_threads(64)
    {
      int me = omp_get_thread_num();
      tile[me] = me; // FINDS[all]: data-race tile HELP add a barrier
      if (!bug) {
#pragma omp barrier
      }
      out[me] = tile[63 - me];
    }
  }
}

// The runtime's barriers before a dynamic loop are no promise of OpenMP's.
static void nowait_before_dynamic(int bug) {
  int a[N] = {0}, b[N];
#pragma omp target parallel map(a) map(from : b)
  {
#pragma omp for nowait
    for (int i = 0; i < N; i++)
      a[i] = i; // FINDS[all]: data-race a HELP nowait
    if (!bug) {
#pragma omp barrier
    }
#pragma omp for schedule(dynamic, 3)
    for (int i = 0; i < N; i++)
      b[i] = a[N - 1 - i];
  }
}

// One thread could take every chunk.
static void short_dynamic_loop(int bug) {
  int sums[4] = {0};
#pragma omp target parallel for schedule(dynamic) map(sums)
  for (int i = 0; i < 4; i++)
    sums[i >> bug] += i + 1; // FINDS[all]: data-race sums
}

static void critical_between_teams(int bug) {
  int count = 0, few = 0, of_team[32] = {0};
#pragma omp target teams distribute parallel for map(count) num_teams(1 + 3 * bug)
  for (int i = 0; i < M; i++) {
#pragma omp critical
    count++; // FINDS[all]: data-race count HELP only the threads of one team
  }
  // One team may get all of a short loop.
#pragma omp target teams distribute parallel for map(few, of_team) num_teams(1 + 3 * bug)
  for (int i = 0; i < 20; i++) {
#pragma omp critical
    {
      few++; // FINDS[all]: data-race few HELP only the threads of one team
      of_team[omp_get_team_num()]++;
    }
  }
}

static void handed_over(int bug) {
  int data = 0, flag = 0, got = 0;
#pragma omp target teams num_teams(2) map(data, flag, got)
  if (omp_get_team_num() == 0) {
    data = 7; // FINDS[all]: data-race data HELP `release`
    if (!bug)
      __atomic_thread_fence(__ATOMIC_RELEASE);
    __atomic_store_n(&flag, 1, __ATOMIC_RELAXED);
  } else {
    while (!__atomic_load_n(&flag, __ATOMIC_ACQUIRE)) {
    }
    got = data;
  }
}

// clang drops the scope for NVIDIA GPUs.
static void atomic_of_one_team(int bug) {
  int total = 0;
#pragma omp target teams num_teams(2) map(total)
  if (bug)
    __scoped_atomic_fetch_add(&total, 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP); // FINDS[wave]: data-race total HELP scope
  else
    __scoped_atomic_fetch_add(&total, 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

static void in_order(int bug) {
  int a[N + 1] = {0};
#pragma omp target parallel for ordered schedule(static, 1) map(a)
  for (int i = 0; i < N; i++) {
    if (bug) {
      a[i + 1] = a[i] + 1; // FINDS[all]: data-race a
    } else {
#pragma omp ordered
      a[i + 1] = a[i] + 1;
    }
  }
}

// The ordered part of a nested loop orders that loop alone.
static void in_nested_order(int bug) {
  int total = 0, a[N] = {0};
#pragma omp target parallel for map(total, a)
  for (int i = 0; i < N; i++) {
#pragma omp parallel for ordered
    for (int j = 0; j < 2; j++) {
#pragma omp ordered
      if (bug)
        total += j + i; // FINDS[all]: data-race total
      else
        a[i] += j;
    }
  }
}

static void between_tasks(int bug) {
  int x[3] = {0}, y[1] = {0};
#pragma omp target map(x, y)
  {
#pragma omp task shared(x) depend(out : x[0])
    x[0] = 1; // FINDS[all]: data-race x HELP depend(inout: x)
#pragma omp task shared(x) depend(inout : x[bug])
    x[1] = x[0] + 1;
#pragma omp task shared(y)
    y[0] = 1; // FINDS[all]: data-race y HELP taskwait
    if (!bug) {
#pragma omp taskwait
    }
    x[2] = y[0];
#pragma omp taskwait
  }
}

static void on_the_heap(int bug) {
  int out = 0;
#pragma omp target map(out)
  {
    int *cells = calloc(64, sizeof *cells);
#pragma omp parallel for
    for (int i = 0; i < 64; i++)
      cells[i >> bug] += i; // FINDS[all]: data-race cells
    out = cells[3];
    free(cells);
  }
}

// Every thread loads `x` in optimised code, but only the one that writes it uses that.
static void speculated(int bug) {
  int x = 1, out[64];
#pragma omp target parallel map(x) map(from : out) num_threads(64)
  {
    int me = omp_get_thread_num();
    out[me] = me == 0 ? x : 7;
    if (me == 0)
      x = 2;
  }
}

static void same_value(int bug) {
  int found = 0, a[M] = {0};
#pragma omp target teams distribute parallel for map(found) map(to : a)
  for (int i = 0; i < M; i++)
    if (a[i] == 0)
      found = 1; // NOTES[all]: data-race found
}

static void unset_shared(int bug) {
  int out[32];
#pragma omp target teams num_teams(1) thread_limit(32) map(from : out)
  {
    int tile[32];
#pragma omp parallel for
    for (int i = 0; i < 32 - bug; i++)
      tile[i] = i;
#pragma omp parallel for
    for (int i = 0; i < 32; i++)
      out[i] = 2 * tile[31 - i]; // FINDS[all]: uninitialized-read tile
  }
}

static void unset_local(int bug) {
  double out[N];
#pragma omp target teams distribute parallel for map(from : out)
  for (int i = 0; i < N; i++) {
    double row[100];
    for (int k = bug; k < 100; k++)
      row[k] = k * i;
    out[i] = row[i] + 1; // FINDS[all]: uninitialized-read row
  }
}

static void lock_step(int bug) {
  int a[32] = {0};
#pragma omp target parallel map(a) num_threads(32)
  {
    volatile int *lanes = a;
    int me = omp_get_thread_num();
    lanes[me] = me; // FINDS[all]: hardware-hazard a HELP lanes may drift apart
    if (!bug) {
#pragma omp barrier
    }
    if (me == 0)
      lanes[0] += lanes[1];
  }
}

static void lock_in_a_wave(int bug) {
  int count = 0;
#pragma omp target map(count)
  {
    omp_lock_t lock;
    omp_init_lock(&lock);
#pragma omp parallel num_threads(8)
    if (bug || omp_get_thread_num() == 0) {
      omp_set_lock(&lock); // FINDS[wave]: hardware-hazard -
      count++;
      omp_unset_lock(&lock);
    }
  }
}

// Lanes that come to a `critical` in different iterations still take turns.
static void diverged_in_a_wave(int bug) {
  int counts[44];
  omp_lock_t lock = {0};
#pragma omp target teams distribute parallel for dist_schedule(static, 7) num_threads(47) map(to : lock) map(from : counts)
  for (int i = 0; i < 44; i++) {
    if (bug) {
      omp_set_lock(&lock); // FINDS[wave]: hardware-hazard -
      omp_unset_lock(&lock);
    }
    counts[i] = 0;
#pragma omp parallel for schedule(static, 1)
    for (int j = 0; j < 33; j++)
      if ((i + j) % 3 == 1) {
#pragma omp critical
        counts[i]++;
      }
  }
}

static void spin_in_a_wave(int bug) {
  int count = 0, lock = 0;
#pragma omp target parallel map(count, lock) num_threads(8)
  if (bug || omp_get_thread_num() == 0) {
    while (__atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE)) { // FINDS[wave]: hardware-hazard -
    }
    count++;
    __atomic_store_n(&lock, 0, __ATOMIC_RELEASE);
  }
}

MAIN({"all", missing_reduction}, {"all", missing_private}, {"all", histogram},
     {"all", dependent_iterations}, {"all", neighbouring_bytes}, {"all", missing_barrier},
     {"all", nowait_before_dynamic}, {"all", critical_between_teams}, {"all", handed_over},
     {"all", in_order}, {"all", in_nested_order}, {"all", between_tasks}, {"all", on_the_heap},
     {"all", speculated}, {"all", same_value}, {"all", unset_shared}, {"all", unset_local},
     {"all", short_dynamic_loop}, {"all", lock_step}, {"wave", lock_in_a_wave},
     {"wave", diverged_in_a_wave}, {"wave", spin_in_a_wave}, {"wave", atomic_of_one_team})

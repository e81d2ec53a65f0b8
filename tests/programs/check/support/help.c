// One bug for each kind of help. The test applies the help, and the program must then be right.
// A comment `CURE variable: old => new` edits its line. `$1` is the first code that the help quotes.
#include "check.h"
#include <ferry.h>
#include <stdlib.h>

enum { N = 64 };

static void stale(void) {
  int old[N] = {0}, got = 0;
#pragma omp target data map(to : old)
  {
    old[3] = 7;
    // CURE old: => #pragma omp $1
#pragma omp target map(from : got)
    got = old[3]; // FINDS[all]: stale-data old
  }
  CHECK_EQ(got, 7);
}

static void already_present(void) {
  int present[N] = {0}, got = 0;
#pragma omp target data map(to : present)
  {
    present[3] = 7;
#pragma omp target map(from : got) map(to : present) // CURE present: map(to : present) => $2
    got = present[3]; // FINDS[all]: stale-data present
  }
  CHECK_EQ(got, 7);
}

static void never_copied(void) {
  int unset[N] = {5};
#pragma omp target map(from : unset) // CURE unset: from => $1
  for (int i = 0; i < N; i++)
    unset[i] += 1; // FINDS[all]: uninitialized-read unset
  CHECK_EQ(unset[0], 6);
}

static void entered_empty(void) {
  static double edges[N] = {1, 2, 3};
#pragma omp target enter data map(alloc : edges) // CURE edges: alloc => $1
#pragma omp target teams distribute parallel for
  for (int i = 8; i < N; i++)
    edges[i] = i;
#pragma omp target update from(edges) // FINDS[all]: clobbered-host-data edges
#pragma omp target exit data map(delete : edges)
  CHECK_EQ(edges[2], 3);
}

static void undone(void) {
  int both[N] = {0};
#pragma omp target data map(both) // NOTES[all]: clobbered-host-data both
  {
#pragma omp target
    both[0] = 1;
#pragma omp target update from(both)
    both[9] = 9;
    // CURE both: => #pragma omp $1
  }
  CHECK_EQ(both[9], 9);
}

static void only_sent(void) {
  int sent[N] = {0};
#pragma omp target map(to : sent) // CURE sent: map(to : sent) => $1
  sent[1] = 4; // FINDS[all]: lost-result sent
  CHECK_EQ(sent[1], 4);
}

static void released(void) {
  int *dropped = calloc(N, sizeof *dropped);
#pragma omp target enter data map(to : dropped[0 : N])
#pragma omp target
  dropped[1] = 4; // FINDS[all]: lost-result dropped
  // CURE dropped: => #pragma omp $1
#pragma omp target exit data map(release : dropped[0 : N])
  CHECK_EQ(dropped[1], 4);
}

// After an odd number of swaps, the result is in the buffer that is not copied back.
static void swapped(void) {
  double *now = calloc(N, sizeof *now), *next = calloc(N, sizeof *next);
#pragma omp target data map(now[0 : N]) map(alloc : next[0 : N]) // CURE next: map(alloc : next[0 : N]) => $1
  for (int step = 0; step < 5; step++) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++)
      next[i] = now[i] + 1; // NOTES[all]: lost-result next
    double *other = now;
    now = next, next = other;
  }
  CHECK_EQ(now[0], 5);
}

// This is valid: the host has no more use for `state`.
static void evolving(void) {
  double state[N] = {0}, out[N] = {0};
#pragma omp target data map(to : state) map(out) // CURE state: map(to : state) => $1
  for (int step = 0; step < 4; step++) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) {
      out[i] += state[i];
      state[i] += 1; // NOTES[all]: lost-result state
    }
  }
  CHECK_EQ(out[7], 6);
}

int global;
#pragma omp declare target to(global)

static void global_stays(void) {
#pragma omp target map(from : global) // CURE global: map(from : global) => $2
  global = 3; // NOTES[all]: lost-result global
  CHECK_EQ(global, 3);
}

static void left_mapped(void) {
  static int left[N];
#pragma omp target enter data map(to : left) // NOTES[all]: still-mapped left
#pragma omp target
  left[2] = 2;
  // CURE left: => #pragma omp $1
  CHECK_EQ(left[2], 2);
}

static void scalars(void) {
  int sum = 0, most = 0, temporary = 0, out[N];
#pragma omp target // CURE sum: target => target $1
#pragma omp teams distribute parallel for reduction(+ : sum) // FINDS[all]: lost-result sum
  for (int i = 0; i < N; i++)
    sum += i;
#pragma omp target map(from : out) // CURE most: target => target $1
  for (int i = 0; i < N; i++) {
    temporary = 2 * i;
    out[i] = temporary;
    if (i > most)
      most = i; // FINDS[all]: lost-result most
  }
  CHECK_EQ(sum + most + temporary, 2016 + 63);
}

static void pointers(void) {
  int n = N, got = 0, *loose = calloc(n, sizeof *loose);
  struct { int *values; } holder = {calloc(n, sizeof(int))};
  loose[1] = holder.values[1] = 2;
#pragma omp target map(got) // CURE loose: map(got) => map(got) $1
  got += loose[1]; // FINDS[all]: unmapped-pointer loose
#pragma omp target map(got, holder) // CURE holder: holder) => holder) $1
  got += holder.values[1]; // FINDS[all]: unmapped-pointer holder
  CHECK_EQ(got, 4);
}

static int cube(int x) { return x * x * x; } // CURE f: static int => int
// CURE f: => #pragma omp $1

__attribute__((noinline)) void apply(int *v, int (*f)(int)) {
#pragma omp target teams distribute parallel for map(v[0 : N])
  for (int i = 0; i < N; i++)
    v[i] = f(v[i]); // FINDS[all]: unmapped-pointer f
}

static void host_function(void) {
  int v[N] = {3};
  apply(v, cube);
  CHECK_EQ(v[0], 27);
}

static void routines(void) {
  int got = 0, host = omp_get_initial_device(), *d = omp_target_alloc(64, 0);
#pragma omp target is_device_ptr(d)
  d[0] = 42;
  got = d[0]; // FINDS[all]: host-access d CURE d: got = d[0] => $1(&got, d, sizeof got, 0, 0, host, 0)
  omp_target_free(d, 0);
  CHECK_EQ(got, 42);
  omp_target_free(llvm_omp_target_alloc_host(8, 0), 0); // FINDS[all]: invalid-free - CURE -: omp_target_free => $1
}

static void races(void) {
  int total = 0, scratch[1] = {0}, out[N], shared[N] = {0};
#pragma omp target teams distribute parallel for map(total) // CURE total: map(total) => $1
  for (int i = 0; i < N; i++)
    total += i; // FINDS[all]: data-race total
#pragma omp target teams distribute parallel for map(from : out) map(scratch) // CURE scratch: map(scratch) => $1
  for (int i = 0; i < N; i++) {
    scratch[0] = i; // FINDS[all]: data-race scratch
    out[i] = scratch[0];
  }
#pragma omp target data map(shared)
  {
#pragma omp target nowait // CURE shared: nowait => nowait $1
    shared[0] += 1;
#pragma omp target nowait // CURE shared: nowait => nowait $1
    shared[0] *= 5; // FINDS[all]: data-race shared
#pragma omp taskwait
  }
  CHECK_EQ(total + out[9] + shared[0], 2016 + 9 + 5);
}

static void past_allocation(int is_copied_back) {
  int *level = calloc(1000, sizeof *level), last = 0;
  if (is_copied_back) {
#pragma omp target map(from : level[0 : 100000]) // FINDS[from]: out-of-bounds level CURE level: 100000 => 1000
    for (int i = 0; i < 1000; i++)
      level[i] = i;
  } else {
#pragma omp target map(to : level[0 : 1010]) map(last) // FINDS[to]: out-of-bounds level CURE level: 1010 => 1000
    last = level[999];
  }
  CHECK_EQ(level[999] + last, 999 * is_copied_back);
}

int main(int argc, char **argv) {
  void (*const all[])(void) = {stale,    already_present, never_copied, entered_empty, undone,      only_sent,
                               released, swapped,         evolving,     global_stays,  left_mapped, scalars,
                               pointers, host_function,   routines,     races};
  if (!run_is(argc, argv, "all"))
    past_allocation(run_is(argc, argv, "from"));
  else
    for (unsigned i = 0; i < sizeof all / sizeof *all; i++)
      all[i]();
  return check_status();
}

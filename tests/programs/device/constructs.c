// Nesting, control variables, synchronisation and tasks, in teams that are not whole warps.
// DEVICES: gpu
// OPT: -O0 -O2
// FLAGS: -fopenmp-version=52
#include "check.h"
#include <assert.h>

#if __clang_major__ < 22
#define omp_invalid_device -2
const char *omp_get_uid_from_device(int device);
int omp_get_device_from_uid(const char *uid);
#endif

enum { THREADS = 70 };

#pragma omp begin declare target
static void expect_level(int level, int thread, int size) {
  assert(omp_get_level() == level);
  assert(omp_get_active_level() == (size > 1) && omp_in_parallel() == (size > 1));
  assert(omp_get_thread_num() == (level == 1 ? thread : 0));
  assert(omp_get_num_threads() == (level == 1 ? size : 1));
  assert(omp_get_ancestor_thread_num(0) == 0 && omp_get_team_size(0) == 1);
  assert(level == 0 || (omp_get_ancestor_thread_num(1) == thread && omp_get_team_size(1) == size));
  assert(omp_get_ancestor_thread_num(level + 1) == -1 && omp_get_team_size(-1) == -1);
}

static void nesting(int size) {
  int thread = omp_get_thread_num();
  expect_level(1, thread, size);
  omp_set_num_threads(thread + 2);
#pragma omp parallel firstprivate(thread, size)
  {
    expect_level(2, thread, size);
    assert(omp_get_max_threads() == thread + 2);
    omp_set_num_threads(999);
#pragma omp barrier
#pragma omp parallel firstprivate(thread, size)
    expect_level(3, thread, size);
  }
  expect_level(1, thread, size);
  assert(omp_get_max_threads() == thread + 2);
}

struct Counts {
  int critical, locked, nest_locked, single, masked, sections, tasks;
  int ring[THREADS];
  omp_lock_t lock;
  omp_nest_lock_t nest_lock;
};

// Another thread runs in the middle of this, unless something keeps it out.
static void slow_increment(int *counter) {
  int before, again;
#pragma omp atomic read
  before = *counter;
  for (int i = 0; i < 3; i++) {
#pragma omp atomic read
    again = *counter;
  }
  *counter = before + 1 + (again != before) * 1000;
}

static void synchronisation(struct Counts *c) {
  int thread = omp_get_thread_num(), size = omp_get_num_threads();
  for (int round = 0; round < 3; round++) {
    c->ring[thread] = round * 100 + thread;
#pragma omp barrier
    assert(c->ring[(thread + 1) % size] == round * 100 + (thread + 1) % size);
#pragma omp barrier
  }
#pragma omp critical(counter)
  slow_increment(&c->critical);

  // This form is safe in a lock-step wave.
  for (int done = 0; !done;)
    if ((done = omp_test_lock(&c->lock))) {
      slow_increment(&c->locked);
      omp_unset_lock(&c->lock);
    }
  if (thread % 64 == 0) {
    omp_set_nest_lock(&c->nest_lock);
    assert(omp_test_nest_lock(&c->nest_lock) == 2);
    omp_unset_nest_lock(&c->nest_lock);
    slow_increment(&c->nest_locked);
    omp_unset_nest_lock(&c->nest_lock);
  }

  double values[40] = {0};
  char letter = 0;
#pragma omp single copyprivate(values, letter)
  values[39] = 2.5, letter = 'x', c->single++;
  assert(values[39] == 2.5 && letter == 'x');
#pragma omp masked filter(size - 1)
  c->masked += thread;
#pragma omp sections
  {
#pragma omp section
#pragma omp atomic
    c->sections += 1;
#pragma omp section
    {
#pragma omp cancel sections
#pragma omp atomic
      c->sections += 10 + omp_get_cancellation();
    }
  }
}

static int fibonacci(int n) {
  int a, b;
  if (n < 2)
    return n;
#pragma omp task shared(a) final(n < 5) untied
  {
#pragma omp taskyield
    assert(omp_in_explicit_task() && (n >= 5 || omp_in_final()));
    a = fibonacci(n - 1);
  }
#pragma omp task shared(b) if (0)
  b = fibonacci(n - 2);
#pragma omp taskwait
  return a + b;
}

static void tasks(struct Counts *c) {
  int chain = 1, sum = 0, last = 0, before = omp_get_max_threads(), tasks = 0, is_new = 1;
#pragma omp task depend(out : chain) shared(chain)
  chain += 2, omp_set_num_threads(5);
#pragma omp task depend(inout : chain) shared(chain)
  chain *= 10;
#pragma omp taskwait depend(in : chain)
  assert(chain == 30 && omp_get_max_threads() == before);
  assert(fibonacci(7) == 13 && !omp_in_explicit_task() && !omp_in_final());

#pragma omp taskloop num_tasks(4) reduction(+ : sum, tasks) lastprivate(last) firstprivate(is_new)
  for (int i = 100; i > 0; i -= 3)
    sum += last = i, tasks += is_new, is_new = 0;
  assert(sum == 1717 && last == 1 && tasks == 4);
#pragma omp taskloop grainsize(10) shared(tasks) firstprivate(is_new)
  for (int i = 0; i < 39; i++) {
#pragma omp atomic
    tasks += is_new;
    is_new = 0;
    int level = omp_get_level();
#pragma omp parallel firstprivate(level)
    assert(omp_get_level() == level + 1);
  }
  assert(tasks == 4 + 3);
#pragma omp atomic
  c->tasks++;
}

static void in_region(struct Counts *c) {
#pragma omp single
  omp_init_lock(&c->lock), omp_init_nest_lock(&c->nest_lock);
  synchronisation(c);
  tasks(c);
  nesting(omp_get_num_threads());
}
#pragma omp end declare target

static void check_counts(const struct Counts *c, int size) {
  CHECK_EQ(c->critical, size);
  CHECK_EQ(c->locked, size);
  CHECK_EQ(c->nest_locked, (size + 63) / 64);
  CHECK_EQ(c->single, 1);
  CHECK_EQ(c->masked, size - 1);
  CHECK_EQ(c->sections, 11);
  CHECK_EQ(c->tasks, size);
}

static void spmd(int size, int limit) {
  struct Counts c = {0};
#pragma omp target parallel num_threads(size) thread_limit(limit) map(c)
  in_region(&c);
  check_counts(&c, size);
}

static void generic(int size) {
  struct Counts c = {0}, serial = {0};
  int inherited = 0;
#pragma omp target thread_limit(192) map(c, serial, inherited)
  {
    expect_level(0, 0, 1);
    omp_set_num_threads(size);
    omp_set_schedule(omp_sched_guided | omp_sched_monotonic, 9);
#pragma omp parallel
    in_region(&c);
#pragma omp parallel reduction(+ : inherited)
    {
      omp_sched_t kind;
      int chunk;
      omp_get_schedule(&kind, &chunk);
      inherited += omp_get_max_threads() == size && chunk == 9 &&
                   kind == (omp_sched_guided | omp_sched_monotonic);
    }
#pragma omp parallel if (size < 0)
    in_region(&serial);
    omp_set_max_active_levels(0);
#pragma omp parallel
    expect_level(1, 0, 1);
    expect_level(0, 0, 1);
  }
  check_counts(&c, size);
  check_counts(&serial, 1);
  CHECK_EQ(inherited, size);
}

#define TEN(f, x) f(x##0) f(x##1) f(x##2) f(x##3) f(x##4) f(x##5) f(x##6) f(x##7) f(x##8) f(x##9)
#define SIXTY(f) TEN(f, 1) TEN(f, 2) TEN(f, 3) TEN(f, 4) TEN(f, 5) TEN(f, 6)
#define DECLARE(n) int v##n = n;
#define ADD(n) +v##n * n

static void many_captures(void) {
  SIXTY(DECLARE)
  int sum = 0;
#pragma omp target parallel num_threads(1) map(sum)
  sum = 0 SIXTY(ADD);
  CHECK_EQ(sum, 0 SIXTY(ADD));
}

static void device_queries(void) {
  int number = -1, count = -1;
  double elapsed = -1, tick = 0;
#pragma omp target map(number, count, elapsed, tick)
  {
    double start = omp_get_wtime();
    assert(omp_get_max_teams() == 0);
#if defined(__NVPTX__) || defined(__AMDGPU__)
    assert(!omp_get_uid_from_device(0) && omp_get_device_from_uid("HOST") == omp_invalid_device);
#endif
    number = omp_get_device_num(), count = omp_get_num_devices(), tick = omp_get_wtick();
    while ((elapsed = omp_get_wtime() - start) == 0) {
    }
  }
  CHECK_EQ(number, omp_get_default_device());
  CHECK_EQ(count, omp_get_num_devices());
  CHECK(tick > 0 && tick < 1e-3 && elapsed > 0 && elapsed < 60);
}

__attribute__((noinline)) static void bump(int *count, double *sum) {
  int seen;
#pragma omp atomic
  ++*count;
#pragma omp atomic
  *sum *= 2;
#pragma omp atomic read acquire
  seen = *count;
#pragma omp atomic write release
  *count = seen + 1;
}

// NVIDIA's GPUs have no atomic operations on a thread's stack.
static void atomics_on_the_stack(void) {
  int results[64];
#pragma omp target parallel for map(from : results)
  for (int i = 0; i < 64; i++) {
    int count = i;
    double sum = 50;
    bump(&count, &sum);
    results[i] = count + sum;
  }
  CHECK_EQ(results[3], 105);
}

// Loops with the same static schedule need no barrier between them.
static void doacross_after_nowait(void) {
  int first[64] = {0}, second[64] = {0}, third[64];
#pragma omp target parallel num_threads(8) map(first, second) map(from : third)
  {
#pragma omp for schedule(static) nowait
    for (int i = 0; i < 64; i++)
      first[i] = i;
#pragma omp for schedule(static) ordered(1) nowait
    for (int i = 0; i < 64; i++) {
#pragma omp ordered doacross(sink : i - 1)
      second[i] = first[i] + (i ? second[i - 1] : 0);
#pragma omp ordered doacross(source :)
    }
#pragma omp for schedule(static)
    for (int i = 0; i < 64; i++)
      third[i] = second[i];
  }
  CHECK_EQ(third[63], 63 * 32);
}

int main(void) {
  atomics_on_the_stack();
  doacross_after_nowait();
  spmd(THREADS, THREADS);
  spmd(37, 128);
  spmd(64, 128);
  generic(THREADS);
  generic(64);
  generic(3);
  many_captures();
  device_queries();
  return check_status();
}

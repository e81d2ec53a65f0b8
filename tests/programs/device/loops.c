// Every schedule runs each iteration once, on the thread that the specification names, whatever the
// team size, trip count, stride and place in the counter's range.
// DEVICES: gpu
// OPT: -O0 -O2
// FLAGS: -fopenmp-version=52
#include "check.h"
#include "draw.h"
#include <limits.h>

enum { MOST_TRIPS = 600, MOST_THREADS = 130, ROUNDS = 24 };

// What a loop did, by iteration.
struct Log {
  int visits[MOST_TRIPS], owner[MOST_TRIPS], order[MOST_TRIPS];
  int size, ordered;
  long long last;
};

struct Shape {
  int threads, teams, trips, step, chunk;
};

#pragma omp begin declare target
static void visit(struct Log *log, int iteration, int owner, int size) {
#pragma omp atomic
  log->visits[iteration]++;
  log->owner[iteration] = owner;
#pragma omp atomic write
  log->size = size;
}

static void visit_as_thread(struct Log *log, int iteration) {
  visit(log, iteration, omp_get_thread_num(), omp_get_num_threads());
}

// These bind to whichever region calls them. Each counts up to, or down to, the end of its type.
#define ORPHANED(name, type, start, test, advance, clauses)                                        \
  static void name(struct Log *log, struct Shape s) {                                              \
    long long last = -1;                                                                           \
    _Pragma(clauses) for (type i = start; test; advance) {                                         \
      type origin = start;                                                                         \
      visit_as_thread(log, last = (i > origin ? i - origin : origin - i) / s.step);                \
      if (last == s.trips - 1)                                                                     \
        log->last = last;                                                                          \
    }                                                                                              \
  }
#define UP(name, type, end, clauses)                                                               \
  ORPHANED(name, type, end - s.trips * s.step, i < end, i += s.step, clauses)
#define DOWN(name, type, end, clauses)                                                             \
  ORPHANED(name, type, end + s.trips * s.step, i > end, i -= s.step, clauses)

UP(blocks, int, INT_MAX, "omp for schedule(static)")
DOWN(dealt, long long, LLONG_MIN, "omp for schedule(static, s.chunk)")
UP(dynamic, unsigned, UINT_MAX, "omp for schedule(dynamic, s.chunk)")
DOWN(guided, int, INT_MIN, "omp for schedule(nonmonotonic : guided, s.chunk) nowait")
UP(at_run_time, unsigned long long, ULLONG_MAX, "omp for schedule(runtime)")
UP(automatic, long long, LLONG_MAX, "omp for schedule(auto)")

static void ordered(struct Log *log, struct Shape s) {
#pragma omp for ordered schedule(runtime)
  for (int i = 0; i < s.trips; i++) {
    visit_as_thread(log, i);
#pragma omp ordered
    log->order[log->ordered++] = log->last = i;
  }
}

static void doacross(struct Log *log, struct Shape s) {
#pragma omp for ordered(1) schedule(static, s.chunk)
  for (int i = 0; i < s.trips; i++) {
    visit_as_thread(log, i);
#pragma omp ordered doacross(sink : i - 1)
    log->order[log->ordered++] = log->last = i;
#pragma omp ordered doacross(source :)
  }
}

enum { BLOCKS, DEALT, DYNAMIC, GUIDED, AUTO, RUN_BLOCKS, RUN_DEALT, RUN_DYNAMIC };
enum { ORDERED_BLOCKS = RUN_DYNAMIC + 1, ORDERED_DEALT, ORDERED_DYNAMIC, DOACROSS, KINDS };

static void every_schedule(struct Log *logs, struct Shape s) {
  blocks(&logs[BLOCKS], s);
  dealt(&logs[DEALT], s);
  guided(&logs[GUIDED], s);
  dynamic(&logs[DYNAMIC], s);
  automatic(&logs[AUTO], s);
  for (int kind = 0; kind < 3; kind++) {
    omp_set_schedule(kind < 2 ? omp_sched_static : omp_sched_dynamic, kind ? s.chunk : 0);
    at_run_time(&logs[RUN_BLOCKS + kind], s);
    ordered(&logs[ORDERED_BLOCKS + kind], s);
  }
  doacross(&logs[DOACROSS], s);
}
#pragma omp end declare target

static void check_once(const struct Log *log, struct Shape s) {
  for (int i = 0; i < MOST_TRIPS; i++)
    CHECK_EQ(log->visits[i], i < s.trips);
  if (s.trips > 0)
    CHECK_EQ(log->last, s.trips - 1);
}

static void check_dealt(const struct Log *log, struct Shape s) {
  for (int i = 0; i < s.trips; i++)
    CHECK_EQ(log->owner[i], i / s.chunk % log->size);
}

// In order of number, and in sizes that differ by at most 1.
static void check_blocks(const struct Log *log, struct Shape s) {
  int counts[MOST_THREADS] = {0};
  for (int i = 0; i < s.trips; i++) {
    CHECK(i == 0 || log->owner[i] >= log->owner[i - 1]);
    counts[log->owner[i]]++;
  }
  for (int owner = 0; s.trips > 0 && owner < log->size; owner++)
    CHECK(counts[owner] == s.trips / log->size || counts[owner] == s.trips / log->size + 1);
}

static void check_every_schedule(const struct Log *logs, struct Shape s) {
  for (int kind = 0; kind < KINDS; kind++) {
    const struct Log *log = &logs[kind];
    check_once(log, s);
    CHECK(s.trips == 0 || log->size == s.threads);
    if (kind == BLOCKS || kind == RUN_BLOCKS || kind == ORDERED_BLOCKS)
      check_blocks(log, s);
    if (kind == DEALT || kind == RUN_DEALT || kind == ORDERED_DEALT)
      check_dealt(log, s);
    for (int i = 0; (kind == DYNAMIC || kind == RUN_DYNAMIC) && i < s.trips; i++)
      CHECK_EQ(log->owner[i], log->owner[i - i % s.chunk]);
    for (int i = 0; kind >= ORDERED_BLOCKS && i < s.trips; i++)
      CHECK_EQ(log->order[i], i);
  }
}

static void within_a_team(struct Shape s) {
  struct Log spmd[KINDS] = {0}, generic[KINDS] = {0}, nested[KINDS] = {0};
#pragma omp target parallel num_threads(s.threads) thread_limit(s.threads + s.step % 2 * 7) map(spmd)
  every_schedule(spmd, s);
  check_every_schedule(spmd, s);

#pragma omp target thread_limit(MOST_THREADS + 64) map(generic, nested)
  {
    // OpenMPOpt cannot run this on every thread, so the kernel stays generic.
    omp_set_num_threads(s.threads);
#pragma omp parallel
    {
      every_schedule(generic, s);
#pragma omp for schedule(dynamic)
      for (int i = 0; i < 3; i++)
        if (i == 1)
#pragma omp parallel
          every_schedule(nested, s);
    }
  }
  check_every_schedule(generic, s);
  s.threads = 1;
  check_every_schedule(nested, s);
}

static void across_teams(struct Shape s) {
  struct Log blocks = {0}, dealt = {0}, combined = {0}, dynamic = {0};
  long long last = -1;
#pragma omp target teams distribute num_teams(s.teams) lastprivate(last) map(blocks, last)
  for (int i = 0; i < s.trips; i++)
    visit(&blocks, last = i, omp_get_team_num(), omp_get_num_teams());
  blocks.last = last;
  check_once(&blocks, s);
  check_blocks(&blocks, s);

#pragma omp target teams distribute parallel for num_teams(s.teams) thread_limit(s.threads)         \
    dist_schedule(static, s.chunk) lastprivate(last) map(dealt, last)
  for (unsigned i = 0; i < s.trips; i++)
    visit(&dealt, last = i, omp_get_team_num(), omp_get_num_teams());
  dealt.last = last;
  check_once(&dealt, s);
  check_dealt(&dealt, s);

#pragma omp target teams distribute parallel for num_teams(s.teams) num_threads(s.threads)          \
    lastprivate(last) map(combined, last)
  for (int i = INT_MAX - s.trips * s.step; i < INT_MAX; i += s.step)
    visit_as_thread(&combined, last = s.trips - (INT_MAX - i) / s.step);
  combined.last = last;
  check_once(&combined, s);

#pragma omp target teams distribute parallel for num_teams(s.teams) thread_limit(s.threads)         \
    schedule(dynamic, s.chunk) lastprivate(last) map(dynamic, last)
  for (long long i = 0; i < s.trips; i++)
    visit_as_thread(&dynamic, last = i);
  dynamic.last = last;
  check_once(&dynamic, s);
}

int main(void) {
  for (int round = 0; round < ROUNDS && !check_status(); round++) {
    int chunks[] = {1, draw_size(70), draw_size(700), INT_MAX / 3, INT_MAX};
    struct Shape s = {draw_size(MOST_THREADS), 1 + draw(9), draw_size(MOST_TRIPS), 1 + draw(5),
                      chunks[round % 5]};
    s.trips = round < 3 ? round : s.trips;
    within_a_team(s);
    across_teams(s);
    if (check_status())
      fprintf(stderr, "with %d threads, %d teams, %d trips, step %d, chunk %d\n", s.threads, s.teams,
              s.trips, s.step, s.chunk);
  }
  return check_status();
}

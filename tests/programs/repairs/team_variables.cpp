// In an SPMD kernel, a variable that is private to `target` or `teams` is shared in its parallel region.
// DEVICES: gpu
// OPT: -O0 -O2
//
// RUN: plain
// FLAGS: -g0
//
// RUN: debug
#include "check.h"

constexpr int THREADS = 70, READER = 67;

static void of_the_target() {
  int count = 2, array[300] = {5}, seen = 0;
#pragma omp target firstprivate(array) map(seen)
#pragma omp parallel num_threads(THREADS)
  {
#pragma omp atomic
    count++;
#pragma omp single
    array[299] = 100 * array[0];
    if (omp_get_thread_num() == READER)
      seen = count + array[299];
  }
  CHECK_EQ(seen, 502 + THREADS);
  CHECK_EQ(count, 2);
}

// It points into itself, so a copy of its bytes is no copy of it.
struct Log {
  int entries[THREADS], *next = entries;
  void add(int entry) { *next++ = entry; }
};

static void of_the_teams() {
  int start = 3, seen[2] = {};
  Log log;
#pragma omp target teams num_teams(2) firstprivate(start) private(log) map(seen)
#pragma omp parallel num_threads(THREADS)
  {
    auto count = [&] { log.add(start++); };
#pragma omp critical
    count();
#pragma omp barrier
    if (omp_get_thread_num() == READER)
      seen[omp_get_team_num()] = log.next[-1];
  }
  CHECK_EQ(seen[0], 2 + THREADS);
  CHECK_EQ(seen[1], 2 + THREADS);
}

static void of_a_teams_reduction() {
  int most = 0, sum = 0, seen = 0, storage[4] = {}, *section = storage;
#pragma omp target teams num_teams(2) reduction(+ : most, sum, section[1 : 2]) map(seen)
#pragma omp parallel num_threads(THREADS)
  {
    int me = omp_get_thread_num();
#pragma omp critical
    most = section[2] = most > me ? most : me;
#pragma omp for reduction(+ : sum)
    for (int i = 0; i < 10; i++)
      sum += i;
    if (me == READER && omp_get_team_num() == 1)
      seen = sum;
  }
  CHECK_EQ(most, 2 * (THREADS - 1));
  CHECK_EQ(storage[2], 2 * (THREADS - 1));
  CHECK_EQ(sum, 90);
  CHECK_EQ(seen, 45);
}

static void beside_other_clauses() {
  int tickets = 0, sum = 0, last = 0;
#pragma omp target teams num_teams(1) thread_limit(THREADS) firstprivate(tickets) reduction(+ : sum) map(last)
#pragma omp distribute parallel for reduction(+ : sum) lastprivate(last)
  for (int i = 0; i < 200; i++) {
    int ticket;
#pragma omp atomic capture
    ticket = tickets++;
    sum += ticket, last = i;
  }
  CHECK_EQ(sum, 199 * 100);
  CHECK_EQ(last, 199);
}

int main() {
  of_the_target();
  of_the_teams();
  of_a_teams_reduction();
  beside_other_clauses();
  return check_status();
}

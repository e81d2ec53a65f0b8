// Reductions count every contribution once, for any number of threads and teams, in each kind of
// kernel. More than 1024 teams must share the slots of the buffer.
// DEVICES: gpu
// OPT: -O0 -O2
#include "check.h"
#include "draw.h"
#include <limits.h>

enum { ROUNDS = 20, ROWS = 5 };

struct Range {
  int least;
  long long most;
};

#pragma omp begin declare target
static struct Range widen(struct Range a, struct Range b) {
  return (struct Range){a.least < b.least ? a.least : b.least, a.most > b.most ? a.most : b.most};
}

// No two are alike, so a value that is lost or counted twice shows.
static unsigned long long weight(int i) { return (i + 1) * 0x9e3779b97f4a7c15ull; }
#pragma omp end declare target

#pragma omp declare reduction(widen : struct Range : omp_out = widen(omp_out, omp_in))              \
    initializer(omp_priv = {INT_MAX, LLONG_MIN})

static unsigned long long total(int n) {
  unsigned long long sum = 0;
  for (int i = 0; i < n; i++)
    sum += weight(i);
  return sum;
}

static void combined(int teams, int threads, int n) {
  unsigned long long sum = 7;
  double count = 0;
  unsigned char parity = 0;
  int bins[3] = {0};
  struct Range range = {INT_MAX, LLONG_MIN};
#pragma omp target teams distribute parallel for num_teams(teams) thread_limit(threads)             \
    reduction(+ : sum, count, bins) reduction(^ : parity) reduction(widen : range)
  for (int i = 0; i < n; i++) {
    sum += weight(i), count++, parity ^= 1, bins[i % 3]++;
    range = widen(range, (struct Range){INT_MIN + i, LLONG_MAX - i});
  }
  CHECK_EQ(sum, total(n) + 7);
  CHECK_EQ(count, n);
  CHECK_EQ(parity, n % 2);
  CHECK_EQ(bins[1], (n + 1) / 3);
  CHECK(n == 0 || (range.least == INT_MIN && range.most == LLONG_MAX));
}

static void narrower_than_the_team(int teams, int threads, int n) {
  unsigned long long sum = 0, each = 0;
#pragma omp target teams distribute parallel for num_teams(teams) thread_limit(160)                 \
    num_threads(threads) reduction(+ : sum)
  for (int i = 0; i < n; i++)
    sum += weight(i);
  CHECK_EQ(sum, total(n));

#pragma omp target teams num_teams(teams) thread_limit(160) reduction(+ : each)
#pragma omp parallel num_threads(threads) reduction(+ : each)
  each += weight(omp_get_team_num() * threads + omp_get_thread_num());
  CHECK_EQ(each, total(teams * threads));
}

// An inner reduction of the same size as the teams reduction need not be the same reduction.
static void unlike_the_teams_reduction(int threads) {
  int most = 0, product = 1, counted = 0, other = 0, atomics = 0;
#pragma omp target teams num_teams(1) thread_limit(threads) reduction(+ : most)
#pragma omp distribute parallel for reduction(max : most)
  for (int i = 0; i < 200; i++)
    most = most > i ? most : i;
  CHECK_EQ(most, 199);

#pragma omp target teams num_teams(1) thread_limit(threads) reduction(* : product)
#pragma omp distribute parallel for reduction(+ : product)
  for (int i = 0; i < 200; i++)
    product += 2;
  CHECK_EQ(product, 401);

#pragma omp target teams num_teams(1) thread_limit(threads) reduction(+ : counted) map(other)
#pragma omp distribute parallel for reduction(+ : other)
  for (int i = 0; i < 200; i++) {
    other += 3;
#pragma omp atomic
    counted++;
  }
  CHECK_EQ(other, 600);
  CHECK_EQ(counted, 200);

#pragma omp target teams num_teams(3) thread_limit(threads) reduction(+ : atomics)
#pragma omp parallel for
  for (int i = 0; i < 200; i++) {
#pragma omp atomic
    atomics++;
  }
  CHECK_EQ(atomics, 600);
}

// At -O2, OpenMPOpt converts this kernel to SPMD mode.
static void rows(int teams, int threads, int n) {
  unsigned long long sum = 0, row_sums[ROWS];
#pragma omp target teams distribute num_teams(teams) thread_limit(224) reduction(+ : sum)           \
    map(from : row_sums)
  for (int row = 0; row < ROWS; row++) {
    unsigned long long row_sum = row;
#pragma omp parallel for num_threads(threads) reduction(+ : row_sum)
    for (int i = 0; i < n; i++)
      row_sum += weight(i);
    sum += row_sums[row] = row_sum;
  }
  for (int row = 0; row < ROWS; row++)
    CHECK_EQ(row_sums[row], total(n) + row);
  CHECK_EQ(sum, ROWS * total(n) + ROWS * (ROWS - 1) / 2);
}

static void worksharing_and_nested(int threads, int n) {
  unsigned long long sum = 0, nested = 0;
  int saw_total = 0;
  unsigned long long want = total(n);
#pragma omp target thread_limit(224) map(sum, nested, saw_total)
  {
    omp_set_num_threads(threads);
#pragma omp parallel reduction(+ : saw_total, nested)
    {
#pragma omp for reduction(+ : sum)
      for (int i = 0; i < n; i++)
        sum += weight(i);
      saw_total += sum == want;
#pragma omp parallel for reduction(+ : nested)
      for (int i = 0; i < 3; i++)
        nested += weight(i);
    }
  }
  CHECK_EQ(saw_total, threads);
  CHECK_EQ(nested, threads * total(3));
}

int main(void) {
  for (int round = 0; round < ROUNDS && !check_status(); round++) {
    int teams = draw_size(40), threads = draw_size(160), n = round < 2 ? round : draw_size(9000);
    combined(teams, threads, n);
    narrower_than_the_team(teams, threads, n);
    unlike_the_teams_reduction(threads);
    rows(teams, threads, n);
    worksharing_and_nested(threads, n);
    if (check_status())
      fprintf(stderr, "with %d teams, %d threads, %d trips\n", teams, threads, n);
  }
  combined(2, 1024, 5000);
  combined(1024, 2, 5000);
  combined(2500, 3, 400000);
  rows(1030, 2, 10);
  return check_status();
}

// A combined loop strides over the grid that was launched, though its teams are smaller than the
// compiler has allowed for. The last values come from whichever team had the last iteration.
// DEVICES: gpu
// OPT: -O0 -O2
// FLAGS: -Wno-pass-failed
// ENV: OMP_TEAMS_THREAD_LIMIT=24
#include "check.h"

enum { TEAMS = 5, THREADS = 24, MOST_TRIPS = 300 };

static int owners[MOST_TRIPS];

#define RANK (omp_get_team_num() * omp_get_num_threads() + omp_get_thread_num())

#define LOOP(type)                                                                                 \
  static void with_##type(type trips) {                                                            \
    long last = -1, sum = 0;                                                                       \
    memset(owners, 0, sizeof owners);                                                              \
    _Pragma("omp target teams distribute parallel for num_teams(TEAMS) map(owners, last) lastprivate(last) reduction(+ : sum)") \
    for (type i = 0; i < trips; i++)                                                               \
      owners[i] += 1 + RANK, last = 3 * i, sum += i;                                               \
    CHECK_EQ(sum, (long)trips * (long)(trips - 1) / 2);                                            \
    CHECK_EQ(last, trips == 0 ? -1 : 3 * ((long)trips - 1));                                       \
    for (int i = 0; i < MOST_TRIPS; i++)                                                           \
      CHECK_EQ(owners[i], i < (int)trips ? 1 + i % (TEAMS * THREADS) : 0);                         \
  }

LOOP(int)
LOOP(unsigned)
LOOP(long)
LOOP(size_t)

// `simd` gives its counters last values without being asked.
static void collapsed(int rows, int columns) {
  int row = -1, column = -1, visits = 0;
#pragma omp target teams distribute parallel for simd collapse(2) num_teams(TEAMS)                 \
    map(row, column) lastprivate(row, column) reduction(+ : visits)
  for (row = 0; row < rows; row++)
    for (column = 0; column < columns; column++)
      visits++;
  CHECK(row == rows && column == columns && visits == rows * columns);
}

int main(void) {
  int trips[] = {0, 1, 23, 24, 25, 119, 120, 121, 200, MOST_TRIPS};
  for (int k = 0; k < 10; k++) {
    with_int(trips[k]), with_unsigned(trips[k]), with_long(trips[k]), with_size_t(trips[k]);
    collapsed(k + 1, 1 + trips[k] / 7);
  }
  return check_status();
}

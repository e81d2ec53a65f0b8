// A team reduces once, however many chunks it has, and variables that are only read need no sharing.
// DEVICES: gpu
// FLAGS: -fopenmp-target-debug=2
// ENV: LIBOMPTARGET_DEVICE_RTL_DEBUG=2
// STDERR-COUNT: 3 _reduce_nowait
// STDERR-NOT: parallel_reduce|__ferry_share
//
// RUN: plain
// FLAGS: -g0
//
// RUN: debug
#include "check.h"

struct Pair {
  int sum, count;
};

#pragma omp declare reduction(+ : Pair : omp_out.sum += omp_in.sum, omp_out.count += omp_in.count)  \
    initializer(omp_priv = Pair{})

static const int &least(const int &one, const int &other) { return one < other ? one : other; }

int main() {
  int n = 100, most = 0, bins[2] = {}, storage[3] = {}, *section = storage;
  double sum = 0;
  Pair pair = {};
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(8)                       \
    reduction(+ : sum, bins, pair) reduction(max : most)
  for (int i = 0; i < n; i++)
    sum += i, bins[i % 2]++, pair.count++, most = most > i ? most : i;
  CHECK(sum == 4950 && bins[1] == 50 && pair.count == 100 && most == 99);

#pragma omp target teams distribute parallel for num_teams(2) thread_limit(8) reduction(+ : section[1 : 2])
  for (int i = 0; i < n; i++)
    section[2] += i;
  CHECK_EQ(storage[2], 4950);

#pragma omp target map(sum)
#pragma omp teams num_teams(2) thread_limit(8) reduction(+ : sum)
#pragma omp distribute parallel for reduction(+ : sum)
  for (int i = 0; i < n; i++)
    sum += least(n, i);
  CHECK_EQ(sum, 9900);
  return check_status();
}

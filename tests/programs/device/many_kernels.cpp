// The link optimises a large image in partitions, which must still share their variables.
// DEVICES: nvptx amdgpu
#include <omp.h>

#include <utility>

#include "check.h"

enum { KERNELS = 66, N = 200 };

#pragma omp begin declare target
int launches;
static const int steps[] = {3, 4};
static const int *seen;
static int (*chosen)(int);

static int next() {
  static int calls;
  return ++calls;
}

static int nested_level(int) {
  int level;
#pragma omp parallel num_threads(2)
#pragma omp masked
  level = omp_get_level();
  return level;
}
#pragma omp end declare target

template <int number> static void launch() {
  int sum = 0;
  if constexpr (number % 16 == 0) {
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < N; i++)
      sum += steps[i % 2] + omp_get_level();
    CHECK_EQ(sum, N / 2 * 9);
  } else {
#pragma omp target map(from : sum)
    {
      sum = ++launches == next() && (number == 1 || seen == steps);
      seen = steps;
    }
    CHECK_EQ(sum, 1);
  }
}

template <int... numbers> static void launch_all(std::integer_sequence<int, numbers...>) {
  (launch<numbers>(), ...);
}

int main() {
  launch_all(std::make_integer_sequence<int, KERNELS>());
#pragma omp target update from(launches)
  CHECK_EQ(launches, KERNELS - 5);

  // One kernel calls what another has chosen, and that needs the caller's state.
  int level = 0;
#pragma omp target
  chosen = nested_level;
#pragma omp target parallel num_threads(1) map(from : level)
  level = chosen(0);
  CHECK_EQ(level, 2);
  return check_status();
}

// One thread constructs a local static, and the others wait for it.
// DEVICES: nvptx
#include "check.h"

enum { N = 256 };

struct Once {
  int value;
  // Polling lets other threads come to the static meanwhile.
  Once(int *constructed) {
    __atomic_fetch_add(constructed, 1, __ATOMIC_RELAXED);
    for (value = 0; value < 100; value++)
      __atomic_load_n(constructed, __ATOMIC_RELAXED);
  }
};

inline int from_static(int *constructed) {
  static Once once(constructed);
  return once.value;
}

int main() {
  int constructed = 0, sum = 0;
#pragma omp target teams distribute parallel for map(constructed) reduction(+ : sum)
  for (int i = 0; i < N; i++)
    sum += from_static(&constructed);
  CHECK_EQ(constructed, 1);
  CHECK_EQ(sum, 100 * N);
  return check_status();
}

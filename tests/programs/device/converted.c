// In a converted kernel, no thread reads what the first has written on its behalf too early.
// DEVICES: gpu
// ENV: LIBOMPTARGET_INFO=16
// STDERR: in Generic-SPMD mode
#include "check.h"

int main(void) {
  int count = 1, seen[32] = {0};
#pragma omp target map(count, seen)
  {
    int old = count;
    count = old + 1;
#pragma omp parallel for num_threads(32) firstprivate(old)
    for (int i = 0; i < 32; i++)
      seen[i] = old;
  }
  CHECK_EQ(count, 2);
  for (int i = 0; i < 32; i++)
    CHECK_EQ(seen[i], 1);
  return check_status();
}

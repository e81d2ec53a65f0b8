// A generic kernel with a teams reduction stays generic, with each release of clang.
// DEVICES: gpu
// ENV: LIBOMPTARGET_INFO=16
// STDERR: in Generic mode
#include "check.h"

int main(void) {
  int sum = 0, cells[100] = {0};
#pragma omp target teams distribute reduction(+ : sum) num_teams(4) thread_limit(33)
  for (int i = 0; i < 10; i++) {
    sum += i;
#pragma omp parallel for
    for (int j = 0; j < 10; j++)
      cells[i * 10 + j] = j;
  }
  CHECK_EQ(sum, 45);
  CHECK_EQ(cells[99], 9);
  return check_status();
}

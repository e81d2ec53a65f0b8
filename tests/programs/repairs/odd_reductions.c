// Reductions of variables whose size is no multiple of 4, over several warps.
// DEVICES: gpu
// OPT: -O0 -O2
#include "check.h"

int main(void) {
  short five[5] = {0}, one = 0;
  signed char three[3] = {0}, seven[7] = {0}, eleven[11] = {0};
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(192)                    \
    reduction(+ : five, three, one, seven, eleven)
  for (int i = 0; i < 330; i++)
    five[i % 5] += i % 5, three[i % 3]++, one++, seven[i % 7]++, eleven[i % 11]++;

  CHECK_EQ(one, 330);
  for (int i = 0; i < 11; i++) {
    CHECK_EQ(five[i % 5], 66 * (i % 5));
    CHECK_EQ(three[i % 3], 110);
    CHECK_EQ(seven[i % 7], i % 7 ? 47 : 48);
    CHECK_EQ(eleven[i], 30);
  }
  return check_status();
}

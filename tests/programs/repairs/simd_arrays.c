// A `simd` loop reduces into an array, of which neighbouring iterations update the same element.
#include "check.h"

int main(int argc, char **argv) {
  int n = 63 + argc, values[64];
  long bins[4] = {0}, storage[3] = {0}, *section = storage;
  for (int i = 0; i < n; i++)
    values[i] = i * 37 % 64;

#pragma omp target simd simdlen(8) reduction(+ : bins)
  for (int i = 0; i < n; i++)
    bins[values[i] % 4] += values[i];
  CHECK(bins[0] == 480 && bins[3] == 528);

#pragma omp target parallel for simd simdlen(8) num_threads(2) schedule(static, 32) reduction(+ : section[1 : 2])
  for (int i = 0; i < n; i++)
    section[1 + values[i] % 2] += values[i];
  CHECK(storage[1] == 992 && storage[2] == 1024);
  return check_status();
}

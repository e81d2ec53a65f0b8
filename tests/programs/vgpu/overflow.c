// A stack that runs out in `malloc`, or in the checker, is reported and leaves no lock held.
//
// DEVICES: gpu
// OPT: -O0
// LAUNCHES: none
// STATUS: failure
// STDERR: overflowed its stack of 1048576 bytes
// STDERR: in descend at .*overflow\.c:
//
// RUN: plain
// ENV: FERRY_VGPU_CORES=2
//
// RUN: checked
// ENV: FERRY_VGPU_CORES=2 FERRY_CHECK=1
#include <stdlib.h>

#pragma omp begin declare target
int descend(int depth) {
  int *block = malloc(sizeof *block);
  if (block)
    *block = depth;
  free(block);
  return depth < 0 ? 0 : descend(depth + 1) + 1;
}
#pragma omp end declare target

int main(void) {
  int result = 0;
#pragma omp target teams num_teams(2) map(result)
  result = descend(0);
  return result;
}

// Two kernels, each with two threads that call the device runtime.
#include <omp.h>

int main(void) {
  int seen[2] = {0};
  for (int round = 0; round < 2; round++) {
#pragma omp target parallel num_threads(2) map(seen)
    {
      seen[omp_get_thread_num()]++;
#pragma omp barrier
    }
  }
  return seen[0] + seen[1] != 4;
}

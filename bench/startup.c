// Starts, runs one empty target region, and prints `peak_kib<TAB>N`. Built without an offload
// target, it is a program that uses libomp alone.
#include "memory.h"
#include <omp.h>

int main(void) {
  if (omp_get_max_threads() < 1)
    return 1;
#pragma omp target
  {}
  printf("peak_kib\t%ld\n", status_kib("VmHWM:"));
}

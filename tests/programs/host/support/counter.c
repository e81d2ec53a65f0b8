// A shared library with a kernel and a device global of its own.
#include <omp.h>

int count = 100;
#pragma omp declare target to(count)

// Counts its calls on the device, and adds the count to `*sum` there.
void add_count(int *sum) {
#pragma omp target map(sum[0 : 1])
  *sum += omp_is_initial_device() ? -1 : ++count;
}

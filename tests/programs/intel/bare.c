// What runs on an Intel GPU: bare regions, with all that the host runtime does around them.
// The same source runs on the virtual GPU, which also does the work behind the stand-in driver.
//
// DEVICES: nvptx spirv
#include <omp.h>
#include <stdlib.h>

#include "check.h"

#if defined(__SPIRV__) || defined(__NVPTX__)
#include <gpuintrin.h>
#define THREAD (__gpu_block_id_x() * __gpu_num_threads_x() + __gpu_thread_id_x())
#else
#define THREAD 0
#endif

enum { TEAMS = 4, THREADS = 64, COUNT = TEAMS * THREADS };

#pragma omp declare target
long offset = 5;
#pragma omp end declare target

static void arrays_scalars_and_variables(void) {
  long x[COUNT], y[COUNT], factor = 3;
  for (int i = 0; i < COUNT; i++)
    x[i] = i;
  offset = 7;
#pragma omp target update to(offset)
#pragma omp target teams ompx_bare num_teams(TEAMS) thread_limit(THREADS) map(to : x) map(from : y)
  y[THREAD] = factor * x[THREAD] + offset;
  for (int i = 0; i < COUNT; i++)
    CHECK_EQ(y[i], 3 * i + 7);
}

// The kernel reaches the array only through a pointer in mapped data. It is large enough to be
// copied without staging.
static void attached_pointers(void) {
  enum { LENGTH = 1 << 20 };
  struct {
    int *values;
  } list = {calloc(LENGTH, sizeof(int))};
#pragma omp target data map(list, list.values[0 : LENGTH])
  for (int round = 0; round < 3; round++) {
#pragma omp target teams ompx_bare num_teams(TEAMS) thread_limit(THREADS)
    list.values[LENGTH - 1 - THREAD] += 2;
  }
  CHECK_EQ(list.values[LENGTH - COUNT], 6);
  CHECK_EQ(list.values[LENGTH - COUNT - 1], 0);
  free(list.values);
}

static void copy_between_devices(void) {
  int host = omp_get_initial_device(), last = omp_get_num_devices() - 1, sent = 7, received = 0;
  void *from = omp_target_alloc(sizeof sent, 0), *to = omp_target_alloc(sizeof sent, last);
  CHECK_EQ(omp_target_memcpy(from, &sent, sizeof sent, 0, 0, 0, host), 0);
  CHECK_EQ(omp_target_memcpy(to, from, sizeof sent, 0, 0, last, 0), 0);
  CHECK_EQ(omp_target_memcpy(&received, to, sizeof sent, 0, 0, host, last), 0);
  CHECK_EQ(received, 7);
  omp_target_free(from, 0), omp_target_free(to, last);
}

int main(void) {
  arrays_scalars_and_variables();
  attached_pointers();
  copy_between_devices();
  return check_status();
}

// A kernel that the real card would refuse is refused here too.
//
// DEVICES: gpu
// FLAGS: -fopenmp-extensions
// RUN: within
// ARGS: 1024 1 16384
//
// RUN: threads
// ARGS: 512 3 0
// STATUS: failure
// LAUNCHES: none
// STDERR: threads.* 1024
//
// RUN: depth
// DEVICES: nvptx
// ARGS: 1 65 0
// STATUS: failure
// LAUNCHES: none
// STDERR: \[1, 1, 65\] threads: sm_90 allows \[1024, 1024, 64\]
//
// RUN: dynamic-shared-memory
// ARGS: 64 1 200000
// STATUS: failure
// LAUNCHES: none
// STDERR: 200000 bytes of dynamic shared memory
//
// RUN: static-shared-memory
// DEVICES: nvptx
// FLAGS: -DWORDS=12289
// ARGS: 64 1 0
// STATUS: failure
// LAUNCHES: none
// STDERR: has 49156 bytes of shared variables, but sm_90 allows 49152
#include "check.h"
#include "support/gpu.h"

#ifndef WORDS
#define WORDS 12288
#endif

#if GPU_PASS
#pragma omp begin declare target
SHARED volatile int words[WORDS];

static void use_last_words(int *sum) {
  words[WORDS - 1 - __gpu_thread_id(0)] = 1;
  __gpu_sync_threads();
  __atomic_fetch_add(sum, words[WORDS - __gpu_num_threads(0) + __gpu_thread_id(0)], 0);
}
#pragma omp end declare target
#endif

int main(int argc, char **argv) {
  int x = atoi(argv[1]), z = atoi(argv[2]), bytes = atoi(argv[3]), sum = 0;
#pragma omp target teams ompx_bare num_teams(1) thread_limit(x, 1, z) ompx_dyn_cgroup_mem(bytes) map(sum)
  CALL(use_last_words, &sum);
  CHECK_EQ(sum, x * z);
  return check_status();
}

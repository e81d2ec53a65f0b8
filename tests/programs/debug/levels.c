// Each debug feature works when its bit is set at both compile time and run time, and only then.
// DEVICES: gpu
// FLAGS: -fopenmp-target-debug=7
//
// RUN: off-at-run-time
// ENV: LIBOMPTARGET_HEAP_SIZE=16M
// ARGS: spill nest
//
// RUN: trace
// ENV: LIBOMPTARGET_DEVICE_RTL_DEBUG=2
// STDERR: ^device-rtl/src/gpu/kernel.rs:\d+: Thread 0 Entering __kmpc_target_init$
// STDERR: ^device-rtl/src/gpu/parallel.rs:\d+: Thread 0 Entering __kmpc_parallel_60$
// STDERR: ^  device-rtl/src/\S+:\d+: Thread 0 Entering __kmpc_for_static_init_4$
// STDERR: ^  device-rtl/src/\S+:\d+: Thread 0 Entering omp_get_team_num$
// STDERR: ^device-rtl/src/\S+:\d+: Thread 0 Entering __kmpc_target_deinit$
// STDERR-COUNT: 1 Entering __kmpc_target_init
// STDERR-NOT: Thread [1-9]|warning
//
// RUN: trace-generic
// ARGS: nest
// ENV: LIBOMPTARGET_DEVICE_RTL_DEBUG=2
// STDERR: ^\S+ Thread 0 Entering omp_set_num_threads$
// STDERR: ^ *\S+ Thread 0 Entering __kmpc_kernel_parallel$
// STDERR-NOT: Thread [1-9]|warning
//
// RUN: trace-chosen
// ENV: LIBOMPTARGET_DEVICE_RTL_DEBUG=2 FERRY_TRACE=2:4-5,1:0
// STDERR: Thread 0 Entering __kmpc_target_init \[team 1, entry [\d.]+ us, exit [\d.]+ us\]$
// STDERR: Thread 4 Entering __kmpc_target_init \[team 2,.*\n(.*Thread 4 .*\n)+.*Thread 5 .*target_init
// STDERR-COUNT: 3 Entering __kmpc_target_deinit
//
// RUN: trace-all
// ENV: LIBOMPTARGET_DEVICE_RTL_DEBUG=2 FERRY_TRACE=all
// STDERR-COUNT: 192 Entering __kmpc_target_init
//
// RUN: trace-overflow
// ENV: LIBOMPTARGET_DEVICE_RTL_DEBUG=2 FERRY_TRACE=all FERRY_TRACE_BUFFER_SIZE=4K
// STDERR: Entering __kmpc_target_init
// STDERR: buffer of 4096 bytes was full: \d+ events were dropped\nhelp: set FERRY_TRACE_BUFFER_SIZE
//
// RUN: null-malloc
// ARGS: spill
// ENV: LIBOMPTARGET_DEVICE_RTL_DEBUG=1 LIBOMPTARGET_HEAP_SIZE=4096
// STATUS: failure
// STDERR: malloc returned null for 9600000 bytes of a local variable .* \(team 0, thread 0\)
// STDERR: LIBOMPTARGET_HEAP_SIZE
// STDERR-NOT: Entering|spills
//
// RUN: trace-up-to-a-trap
// ARGS: spill
// ENV: LIBOMPTARGET_DEVICE_RTL_DEBUG=3 LIBOMPTARGET_HEAP_SIZE=4096 FERRY_TRACE=0:0
// STATUS: failure
// STDERR: Entering __kmpc_alloc_shared \[team 0, entry [\d.]+ us, no exit\]
// STDERR: malloc returned null
//
// RUN: runtime-assertion
// ARGS: unlock
// ENV: LIBOMPTARGET_DEVICE_RTL_DEBUG=1
// STATUS: failure
// STDERR: device-rtl/src/gpu/lock.rs:\d+: release: Assertion `self.is_mine\(\)' failed.
//
// RUN: warnings
// ARGS: spill nest
// ENV: LIBOMPTARGET_DEVICE_RTL_DEBUG=4 LIBOMPTARGET_HEAP_SIZE=16M
// STDERR: warning: the shared stack .* 9600000 bytes, which spills
// STDERR: warning: \S*levels.c:\d+: nest: a parallel region asked for 2000 threads
// STDERR: warning: \S*levels.c:\d+: nest: a nested parallel region runs on one thread
// STDERR-COUNT: 3 warning
// STDERR-NOT: Entering
#include "check.h"

static void loop(void) {
  int teams[192];
#pragma omp target teams distribute parallel for num_teams(3) thread_limit(64) map(from : teams)
  for (int i = 0; i < 192; i++)
    teams[i] = omp_get_team_num();
  CHECK_EQ(teams[191], 2);
}

// Every thread may call this, so its array cannot have one place in shared memory. It is larger than
// any heap that a driver may round a small one up to.
static double last_of_many(void) {
  double scratch[1200000];
#pragma omp parallel for if (0)
  for (int i = 0; i < 10000; i++)
    scratch[i] = i;
  return scratch[9999];
}

static void spill(void) {
  double last = 0;
#pragma omp target parallel num_threads(1) map(last)
  last = last_of_many();
  CHECK_EQ(last, 9999);
}

static void nest(void) {
  int inner = 0;
#pragma omp target map(inner)
  {
    omp_set_num_threads(4);
#pragma omp parallel num_threads(2000)
#pragma omp master
#pragma omp parallel
    inner = omp_get_level();
  }
  CHECK_EQ(inner, 2);
}

static void unlock(void) {
#pragma omp target
  {
    omp_lock_t lock;
    omp_init_lock(&lock);
    omp_unset_lock(&lock);
  }
}

int main(int argc, char **argv) {
  loop();
  for (; argc > 1; argc--, argv++) {
    if (run_is(argc, argv, "spill"))
      spill();
    if (run_is(argc, argv, "nest"))
      nest();
    if (run_is(argc, argv, "unlock"))
      unlock();
  }
  return check_status();
}

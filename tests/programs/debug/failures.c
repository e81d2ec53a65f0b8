// A program's own failures are reported with no debug bit, and a bit that was not compiled in is
// explained.
// DEVICES: gpu
// FLAGS: -fopenmp-version=60
//
// RUN: off-at-compile-time
// ENV: LIBOMPTARGET_DEVICE_RTL_DEBUG=7
// STDERR: bits \(0x7\) that the program was built without\nhelp: build it with -fopenmp-target-debug=7
// STDERR-NOT: Entering
//
// RUN: cancellation-off
// ARGS: 7
//
// RUN: cancellation-on
// ARGS: 7
// ENV: OMP_CANCELLATION=true
// STDERR-COUNT: 1 warning: \S*failures.c:\d+: main: a kernel ignores `cancel`.*\nhelp:
//
// RUN: assert
// ARGS: 1
// STATUS: failure
// STDOUT: ^about to fail$
// STDERR: failures.c:\d+: .*main.*: Assertion `which != 1' failed. \(team 2, thread 5\)
//
// RUN: abort
// ARGS: 2
// STATUS: failure
// STDERR: a kernel called `abort` \(team 2, thread 5\)
//
// RUN: error-directive
// ARGS: 3
// STATUS: failure
// STDERR: warning: \S*failures.c:\d+: main: error directive: first
// STDERR: error: .*failures.c:\d+: main: error directive: second
//
// RUN: detach
// ARGS: 4
// STATUS: failure
// STDERR: the `detach` clause is not supported in kernels
//
// RUN: allocator
// ARGS: 5
// STATUS: failure
// STDERR: an allocator with `abort_fb` has no room for 101 bytes
#include <assert.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int which = argc > 1 ? atoi(argv[1]) : 0;
#pragma omp target teams num_teams(3) thread_limit(8)
#pragma omp parallel
  {
    if (which == 7) {
#pragma omp for
      for (int i = 0; i < 20; i++) {
#pragma omp cancel for
      }
    } else if (which && omp_get_team_num() == 2 && omp_get_thread_num() == 5) {
      printf("about to fail\n");
      assert(which != 1);
      if (which == 2)
        abort();
      if (which == 3) {
#pragma omp error at(execution) severity(warning) message("first")
#pragma omp error at(execution) severity(fatal) message("second")
      }
      if (which == 4) {
        omp_event_handle_t event;
#pragma omp task detach(event)
        omp_fulfill_event(event);
      }
      omp_alloctrait_t traits[] = {{omp_atk_pool_size, 100}, {omp_atk_fallback, omp_atv_abort_fb}};
      omp_alloc(101, omp_init_allocator(omp_default_mem_space, 2, traits));
    }
  }
}

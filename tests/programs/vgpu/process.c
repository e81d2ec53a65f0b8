// Kernels do not depend on the state of the process that launches them, and leave it as it was.
//
// DEVICES: nvptx
// FLAGS: -fopenmp-extensions -lm
// SEEDS: no
#define _GNU_SOURCE
#include "check.h"
#include "support/gpu.h"
#include <fenv.h>
#include <math.h>
#include <sys/wait.h>
#include <unistd.h>
#if !GPU_PASS
#include <xmmintrin.h>
#endif

enum { FLUSH_SUBNORMALS = 0x8040 };

static void arithmetic_is_the_gpus_own(double one) {
  double tiny = 1e-30 * one, small = 0x1p-1020 * one, zero = 1 - one, got[3];
#if !GPU_PASS
  fesetround(FE_UPWARD);
  feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_DIVBYZERO);
  _mm_setcsr(_mm_getcsr() | FLUSH_SUBNORMALS);
#endif
#pragma omp target map(from : got)
  got[0] = one + tiny, got[1] = small / 1024, got[2] = one / zero;
  CHECK(fegetround() == FE_UPWARD && fegetexcept() == FE_DIVBYZERO && !fetestexcept(FE_DIVBYZERO));
#if !GPU_PASS
  CHECK_EQ(_mm_getcsr() & FLUSH_SUBNORMALS, FLUSH_SUBNORMALS);
#endif
  fesetenv(FE_DFL_ENV);
  CHECK(got[0] == 1 && got[1] == 0x1p-1030 && isinf(got[2]));
}

static int teams_meet(void) {
  int arrived = 0;
  KERNEL(3, 1, map(arrived)) {
    __atomic_fetch_add(&arrived, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(&arrived, __ATOMIC_RELAXED) < 3) {}
  }
  return arrived;
}

static void a_forked_child_gets_cores_of_its_own(void) {
  int status;
  CHECK_EQ(teams_meet(), 3);
  if (fork() == 0) {
    alarm(100);
    _exit(teams_meet());
  }
  wait(&status);
  CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 3);
}

int main(int argc, char **argv) {
  arithmetic_is_the_gpus_own(argc);
  a_forked_child_gets_cores_of_its_own();
  return check_status();
}

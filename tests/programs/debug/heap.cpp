// A kernel that finds the heap full says so, with no debug bit.
// DEVICES: gpu
// OPT: -O0 -O2
// ENV: LIBOMPTARGET_HEAP_SIZE=4M
//
// RUN: enough
// ARGS: local
// ENV: LIBOMPTARGET_HEAP_SIZE=32M
//
// RUN: local-variable
// ARGS: local
// STATUS: failure
// STDERR: the device runtime found no room on the heap.*\(team 0, thread 0\)\n.*help: .*LIBOMPTARGET_HEAP_SIZE
//
// RUN: tested-malloc
// ARGS: tested
//
// RUN: untested-malloc
// ARGS: untested
// STATUS: failure
// STDERR: `malloc` had returned null in a kernel\n.*help: .*LIBOMPTARGET_HEAP_SIZE
//
// RUN: other-fault
// ARGS: stray
// STATUS: failure
// STDERR: kernel .* of the directive
// STDERR-NOT: heap is full|HEAP_SIZE
//
// RUN: copyprivate-of-unknown-size
// ARGS: copyprivate
// STATUS: failure
// STDERR: a `copyprivate` variable is larger than 16384 bytes
#include "check.h"

// More than any heap that a driver may round a small one up to.
constexpr int MANY = 1200000;

static void fill(double *values) {
#pragma omp parallel for if (0)
  for (int i = 0; i < 2048; i++)
    values[i] = i;
}

// The address escapes, so the array comes from the heap.
static double pick(int index) {
  double values[MANY];
  fill(values);
  return values[index];
}

static void local_variable(int index) {
  double picked = 0;
#pragma omp target parallel num_threads(1) map(picked)
  picked = pick(index);
  CHECK_EQ(picked, index);
}

static void use_malloc(size_t bytes, bool tests) {
  bool failed = false;
#pragma omp target map(failed)
  {
    volatile char *volatile block = (char *)malloc(bytes);
    failed = !block;
    if (!tests || !failed)
      *block = 1;
    if (bytes == 1)
      *(block = nullptr) = 1;
  }
  CHECK(failed);
}

struct Large {
  char bytes[16400];
};

// With two callers, the variable's size is not known.
static void share(Large &large) {
#pragma omp single copyprivate(large)
  large.bytes[0] = 1;
}

static void copyprivate() {
#pragma omp target parallel num_threads(2)
  {
    Large one = {}, other = {};
    share(one), share(other);
  }
}

int main(int argc, char **argv) {
  if (run_is(argc, argv, "local"))
    local_variable(argc);
  else if (run_is(argc, argv, "copyprivate"))
    copyprivate();
  else
    use_malloc(run_is(argc, argv, "stray") ? 1 : MANY * sizeof(double), run_is(argc, argv, "tested"));
  return check_status();
}

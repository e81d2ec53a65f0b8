// Kernels call `indirect` functions through the host's pointers, however those reach them.
// OPT: -O0 -O2
// FLAGS: -fopenmp-version=52
// SOURCES: support/apply.c
//
// RUN: as-argument
// DEVICES: all llvm
// ARGS: as_argument
//
// RUN: in-data
// ARGS: in_data
//
// RUN: in-data-checked
// DEVICES: gpu
// ARGS: in_data
// ENV: FERRY_CHECK=1
// STDERR: \Aferry: the host's own reads and writes were not checked.*\n\z
#include "support/host.h"

typedef int Function(int);

// Only the device's copy is ever changed, so a function of the host gives itself away.
int offset;
#pragma omp declare target enter(offset)

int twice(int x) { return 2 * x + offset; }
int square(int x) { return x * x + offset; }
static int negate(int x) { return -x + offset; }
#pragma omp declare target enter(square, negate, twice) indirect

#pragma omp begin declare target
Function *global = twice;
int apply(Function *function, int x);
static int plain(int x) { return x + offset; }
#pragma omp end declare target

// Programs that were written for clang alone translate pointers themselves.
#if defined(__NVPTX__) || defined(__AMDGPU__)
void *__llvm_omp_indirect_call_lookup(void *host_function);
#define LOOK_UP(function) ((Function *)__llvm_omp_indirect_call_lookup(function))
#else
#define LOOK_UP(function) function
#endif

static void as_argument(void) {
  Function *function = square;
  int is_same, result;
#pragma omp target map(from : is_same, result)
  is_same = function == square, result = function(5);
  CHECK(is_same && result == 125);
}

static void in_data(void) {
  Function *table[] = {twice, square, negate}, *private = negate;
  int results[64], others[6], is_same;
#pragma omp target teams distribute parallel for map(to : table) map(from : results)
  for (int i = 0; i < 64; i++)
    results[i] = table[i % 3](i);
  for (int i = 0; i < 64; i++)
    CHECK_EQ(results[i], table[i % 3](i) + 100);

#pragma omp target map(from : others[0 : 1])
  others[0] = global(5);
  global = square;
#pragma omp target update to(global)
#pragma omp target map(table) map(from : others[1 : 5], is_same) firstprivate(private)
  {
    others[1] = global(5), others[2] = private(5), others[3] = apply(table[0], 6);
    others[4] = apply(plain, 5), others[5] = LOOK_UP(table[1])(6);
    is_same = table[0] == twice && negate == table[2] && table[1] != twice;
  }
  int expected[] = {110, 125, 95, 112, 105, 136};
  for (int i = 0; i < 6; i++)
    CHECK_EQ(others[i], expected[i]);
  CHECK(is_same && table[0] == twice);
}

int main(int argc, char **argv) {
#pragma omp target
  offset = 100;
  SCENARIO(as_argument);
  SCENARIO(in_data);
  return 2;
}

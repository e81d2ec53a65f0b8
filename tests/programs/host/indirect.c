// A kernel calls functions through their host addresses.
// DEVICES: gpu
#include "support/host.h"

int twice(int x) { return 2 * x + omp_is_initial_device(); }
int square(int x) { return x * x + omp_is_initial_device(); }
int negate(int x) { return -x + omp_is_initial_device(); }
#pragma omp declare target to(square, negate, twice) indirect

// clang 22 leaves it to the program to translate the address.
void *__llvm_omp_indirect_call_lookup(void *host_function);
#pragma omp declare target to(__llvm_omp_indirect_call_lookup)
#if !defined(__NVPTX__) && !defined(__AMDGPU__)
void *__llvm_omp_indirect_call_lookup(void *host_function) { return host_function; }
#endif

typedef int Function(int);

int main(void) {
  Function *functions[] = {twice, square, negate};
  int results[3];
#pragma omp target map(to : functions) map(from : results)
  for (int i = 0; i < 3; i++)
    results[i] = ((Function *)__llvm_omp_indirect_call_lookup(functions[i]))(5);
  CHECK(results[0] == 10 && results[1] == 25 && results[2] == -5);
  return check_status();
}

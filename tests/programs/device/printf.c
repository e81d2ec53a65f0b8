// A kernel's output is that of C's `printf`, in order with the host's.
// DEVICES: gpu
// OPT: -O0 -O2
//
// RUN: formats
//
// RUN: overflow
// DEVICES: amdgpu
// ARGS: flood
// ENV: FERRY_PRINTF_BUFFER_SIZE=4K
// STDOUT: ^line 0$
// STDOUT: ^after$
// STDERR: \d+ lines were dropped\nhelp: set FERRY_PRINTF_BUFFER_SIZE
#include "check.h"

int main(int argc, char **argv) {
  int lines = run_is(argc, argv, "flood") ? 1000 : 0;
  printf("before\n");
#pragma omp target
  {
    char unterminated[3] = {'a', 'b', 'c'};
    printf("%d %u %ld %llx %hhd|%5.2f %e %g\n", -1, 4000000000u, -5000000000L, 0xfeedfacecafeULL,
           (char)-3, 3.14159, 1e-300, 0.5f);
    printf("%c %s|%-6s|%.3s|%*d|%%\n", 'x', "text", "ab", unterminated, 4, 7);
    printf("%d %f %d %zu\n", 1, 2.0, 3, sizeof(double));
    puts("puts");
    for (int i = 0; i < lines; i++)
      printf("line %d\n", i);
  }
#pragma omp target parallel for ordered num_threads(3)
  for (int i = 0; i < 3; i++)
#pragma omp ordered
    printf("thread %d\n", omp_get_thread_num());
  printf("after\n");
}

// Flags that instrument a program apply to the host alone.
// FLAGS: -fsanitize=address,undefined -finstrument-functions -fstack-protector-all
// FLAGS: -fprofile-instr-generate -fcoverage-mapping
// ENV: ASAN_OPTIONS=detect_leaks=0
//
// RUN: valid
//
// RUN: host-overrun
// ARGS: overrun
// STATUS: failure
// STDERR: AddressSanitizer: heap-buffer-overflow
#include <stdlib.h>

#include "check.h"

static int entered;

__attribute__((no_instrument_function)) void __cyg_profile_func_enter(void *function, void *from) {
  entered = 1;
}

__attribute__((no_instrument_function)) void __cyg_profile_func_exit(void *function, void *from) {}

int main(int argc, char **argv) {
  int n = 64, *values = malloc(n * sizeof *values);
#pragma omp target teams distribute parallel for map(from : values[0 : n])
  for (int i = 0; i < n; i++)
    values[i] = 2 * i;
  CHECK_EQ(values[n - 2 + argc], 126);
  CHECK(entered);
  free(values);
  return check_status();
}

// What the tests of the host runtime share.
#include <check.h>

// In `main`: if the first argument names this function, runs it and returns.
#define SCENARIO(name)                                                                             \
  if (run_is(argc, argv, #name))                                                                   \
  return name(), check_status()

// The device's copy of a mapped int.
static inline int device_value(int *mapped) {
  int value;
#pragma omp target map(from : value) map(present, alloc : mapped[0 : 1])
  value = *mapped;
  return value;
}

static inline void set_device_value(int *mapped, int value) {
#pragma omp target map(present, alloc : mapped[0 : 1])
  *mapped = value;
}

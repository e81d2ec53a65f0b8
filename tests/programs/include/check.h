// Checks for test programs. A failed one names itself on stderr and makes the exit status 1, and
// the program goes on, so that one run shows every failure.
#ifndef CHECK_H
#define CHECK_H

#ifdef _OPENMP
#include <omp.h>
#endif
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int check_failures;

static inline void check_equal(long long got, long long want, const char *text, const char *function,
                               int line) {
  if (got == want)
    return;
  fprintf(stderr, "%s, line %d: `%s` is %lld, not %lld\n", function, line, text, got, want);
  __atomic_add_fetch(&check_failures, 1, __ATOMIC_RELAXED);
}

// For host code. CHECK_EQ compares integers and pointers.
#define CHECK_EQ(got, want) check_equal((long long)(got), (long long)(want), #got, __func__, __LINE__)
#define CHECK(...) check_equal(!!(__VA_ARGS__), 1, #__VA_ARGS__, __func__, __LINE__)

// What `main` returns.
static inline int check_status(void) { return check_failures != 0; }

#ifdef _OPENMP
static inline int is_present(const void *address) {
  return omp_target_is_present(address, omp_get_default_device());
}
#endif

// Whether the first argument is `name`, for programs with several runs.
static inline int run_is(int argc, char **argv, const char *name) {
  return argc > 1 && strcmp(argv[1], name) == 0;
}

#endif

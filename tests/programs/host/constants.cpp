// Constants are mapped `tofrom` like anything else, but lie in memory that cannot be written.
// OPT: -O0 -O2
// LIBRARY: support/table.c
#include <check.h>
#include <dlfcn.h>
#include <sys/mman.h>

static const int primes[] = {2, 3, 5, 7};
static const struct {
  const char *name; // The address puts it among what the loader protects only later.
  int weights[2];
} rule = {"trapezoid", {1, 1}};

static int sum(const int *values, int n) {
  int total = 0;
#pragma omp target map(values[0 : n], total)
  for (int i = 0; i < n; i++)
    total += values[i];
  return total;
}

int main(int argc, char **) {
  int got = 0;
#pragma omp target map(got)
  got = primes[argc] + rule.weights[argc];
  CHECK_EQ(got, 4);

  const int *mapped = primes;
  const char *text = "ferry";
#pragma omp target data map(mapped[0 : 4], text[0 : 5])
  {
#pragma omp target map(always, tofrom : mapped[0 : 4]) map(got) nowait
    got = mapped[3] + text[argc];
#pragma omp taskwait
#pragma omp target update from(mapped[0 : 4])
#pragma omp target update from(mapped[0 : 2 : 2])
  }
  CHECK_EQ(got, 7 + 'e');

  void *library = dlopen("libtable.so", RTLD_NOW);
  const int *table = (const int *)dlsym(library, "table");
  CHECK_EQ(sum(table, 3), 60);

  // Once the library has gone, its addresses can hold results.
  dlclose(library);
  int *reused = (int *)mmap((void *)((size_t)table & -4096), 4096, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  CHECK(reused != MAP_FAILED);
  reused += (size_t)table % 4096 / sizeof(int);
#pragma omp target map(from : reused[0 : 1])
  *reused = 9;
  CHECK_EQ(*reused, 9);
  return check_status();
}

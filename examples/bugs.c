// One bug of each kind that `ferry check` finds. `./bugs stale` runs the first.
// Each prints a result and what it should have been; docs/check.md has the fixes.
#include <omp.h>
#include <stdio.h>
#include <string.h>

enum { N = 100 };

static void stale(int *a) {
  int sum = 0;
#pragma omp target data map(to : a[0 : N])
  {
    a[7] = 101;
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < N; i++)
      sum += a[i];
  }
  printf("got %d, want 200\n", sum);
}

static void uninitialized(int *a) {
#pragma omp target teams distribute parallel for map(from : a[0 : N])
  for (int i = 0; i < N; i++)
    a[i] += 2;
  printf("got %d, want 3\n", a[50]);
}

static void lost(int *a) {
#pragma omp target teams distribute parallel for map(to : a[0 : N])
  for (int i = 0; i < N; i++)
    a[i] *= 2;
  printf("got %d, want 2\n", a[0]);
}

static void clobbered(int *a) {
#pragma omp target teams distribute parallel for map(from : a[0 : N])
  for (int i = 0; i < N / 2; i++)
    a[i] = 5;
  printf("got %d, want 1\n", a[N - 1]);
}

static void pointer(int *a) {
  struct { int length, *data; } v = {N, a};
  int last;
#pragma omp target map(to : v) map(from : last)
  last = v.data[v.length - 1];
  printf("got %d, want 1\n", last);
}

static void bounds(int *a) {
#pragma omp target teams distribute parallel for map(a[0 : N])
  for (int i = 0; i <= N; i++)
    a[i] = 3;
  printf("got %d, want 3\n", a[0]);
}

static void freed(int *a) {
  int device = omp_get_default_device();
  int *work = omp_target_alloc(sizeof *work, device);
  omp_target_free(work, device);
#pragma omp target is_device_ptr(work)
  *work = 4;
  omp_target_free(work, device);
}

static void update(int *a) {
#pragma omp target data map(to : a[0 : N / 2])
  {
#pragma omp target
    a[0] = 6;
#pragma omp target update from(a[0 : N])
  }
  printf("got %d, want 6\n", a[0]);
}

static void barrier(int *a) {
#pragma omp target parallel thread_limit(64) map(a[0 : N])
  if (omp_get_thread_num() == 0) {
    a[0] = 7;
#pragma omp barrier
    a[1] = a[2];
  } else
    a[1 + omp_get_thread_num()] = a[0];
  printf("got %d, want 7\n", a[1]);
}

static void race(int *a) {
  int sum = 0;
#pragma omp target teams distribute parallel for map(to : a[0 : N]) map(sum)
  for (int i = 0; i < N; i++)
    sum += a[i];
  printf("got %d, want 100\n", sum);
}

static void unordered(int *a) {
#pragma omp target data map(a[0 : N])
  {
#pragma omp target nowait
    a[0] = 8;
#pragma omp target update from(a[0 : N])
#pragma omp taskwait
  }
}

static void forgotten(int *a) {
#pragma omp target data map(a[0 : N])
  {
#pragma omp target
    a[3] = 9;
    printf("got %d, want 9\n", a[3]);
  }
}

int main(int argc, char **argv) {
  static const struct { const char *name; void (*run)(int *); } bugs[] = {
      {"stale", stale},         {"uninitialized", uninitialized}, {"lost", lost},
      {"clobbered", clobbered}, {"pointer", pointer},             {"bounds", bounds},
      {"freed", freed},         {"update", update},               {"barrier", barrier},
      {"race", race},           {"unordered", unordered},         {"forgotten", forgotten}};
  int a[N];
  for (int i = 0; i < N; i++)
    a[i] = 1;
  for (size_t i = 0; i < sizeof bugs / sizeof *bugs; i++)
    if (argc > 1 && strcmp(argv[1], bugs[i].name) == 0)
      bugs[i].run(a);
}

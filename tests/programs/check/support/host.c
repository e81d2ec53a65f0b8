// The host's own mistakes, which need `--check`. help.c explains the comments.
#include "check.h"
#include <stdlib.h>

enum { N = 64 };

static void add_one(double *a, int first, int last) {
#pragma omp target teams distribute parallel for map(a[0 : N])
  for (int i = first; i < last; i++)
    a[i] += 1;
}

static void in_region(void) {
  double a[N] = {0}, sum = 0;
#pragma omp target data map(a)
  for (int step = 0; step < 3; step++) {
    add_one(a, 4, 8);
    // No kernel has written these.
    sum += a[3] + a[8];
    // CURE a: => #pragma omp $1
    sum += a[5]; // FINDS[all]: stale-host-read a
  }
  CHECK_EQ(sum, 6);
}

static void in_loop(void) {
  double *summed = calloc(N, sizeof *summed), sum = 0;
#pragma omp target data map(summed[0 : N])
  {
    add_one(summed, N - 1, N);
    // CURE summed: => #pragma omp $1
    for (int i = 0; i < N; i++)
      sum += summed[i]; // FINDS[all]: stale-host-read summed
  }
  CHECK_EQ(sum, 1);
}

static void in_libraries(void) {
  double copied[N] = {0}, written[N] = {0}, copy[N];
  FILE *file = tmpfile();
#pragma omp target data map(copied, written)
  {
    add_one(copied, 0, N), add_one(written, 0, N);
    // CURE copied: => #pragma omp $1
    memcpy(copy, copied, sizeof copy); // FINDS[all]: stale-host-read copied
    // CURE written: => #pragma omp $1
    fwrite(written, sizeof *written, N, file); // FINDS[all]: stale-host-read written
  }
  rewind(file);
  CHECK_EQ(fread(copy + 1, sizeof *copy, 1, file) + copy[0] + copy[1], 3);
}

static void after_release(void) {
  double *scratch = calloc(N, sizeof *scratch), got = 0;
#pragma omp target enter data map(to : scratch[0 : N])
  add_one(scratch, 0, 1);
#pragma omp target map(from : got)
  got = scratch[0];
  // CURE scratch: => #pragma omp $1
#pragma omp target exit data map(delete : scratch[0 : N])
  CHECK_EQ(scratch[0], got); // FINDS[all]: stale-host-read scratch
}

static void not_waited_for(void) {
  static double late[N];
#pragma omp target map(late) nowait
  late[1] = 1;
  // CURE late: => #pragma omp $1
  double got = late[1]; // FINDS[all]: data-race late
#pragma omp taskwait
  CHECK_EQ(got, 1);
}

// None of this is a mistake.
static void valid(void) {
  double a[N] = {0}, b[N] = {0}, *heap = calloc(N, sizeof *heap);
#pragma omp target data map(a)
  {
    add_one(a, 0, N);
#pragma omp target update from(a[0 : 2])
    a[5] = 1;
    CHECK_EQ(a[1] + a[5], 2);
#pragma omp target update to(a[5 : 1])
  }
#pragma omp target map(to : a) map(b) nowait depend(out : b)
  b[0] = a[0];
  double input = a[0];
#pragma omp task depend(in : b) shared(b)
  CHECK_EQ(b[0], input);
#pragma omp taskwait
#pragma omp target data map(to : heap[0 : N])
  {
    add_one(heap, 0, 1);
#pragma omp target map(input)
    input = heap[0];
  }
  // The same memory comes back.
  free(heap);
  heap = calloc(N, sizeof *heap);
  CHECK_EQ(*(volatile double *)heap, 0);
}

int main(void) {
  in_region(), in_loop(), in_libraries(), after_release(), not_waited_for(), valid();
  return check_status();
}

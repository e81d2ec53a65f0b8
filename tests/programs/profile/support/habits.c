// Each slow kernel stands beside its twin, which follows the advice and must draw none.
// Where two counts stand, the first is for sm_90 and the second for gfx90a.
#include <stdlib.h>

#include "check.h"

enum { N = 256, ALL = N * N };
struct particle {
  double x, y, z, mass;
};
static double a[N][N], b[N][N], x[ALL];
static struct particle particles[ALL];

static void across_rows(void) {
#pragma omp target teams distribute parallel for collapse(2)
  for (int j = 0; j < N; j++)
    for (int i = 0; i < N; i++)
      a[i][j] += 1; // counts: requests 4096|2048 sectors 131072 ideal_sectors 32768
}

static void along_rows(void) {
#pragma omp target teams distribute parallel for collapse(2)
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      a[i][j] += 1; // counts: requests 4096|2048 sectors 32768 ideal_sectors 32768
}

static void row_for_each_thread(void) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      a[i][j] += 1;
}

static void transposes(void) {
#pragma omp target teams distribute parallel for collapse(2)
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      b[i][j] = a[j][i];
}

static void edge(void) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++)
    b[i][0] = b[i][1];
}

static void structures(void) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < ALL; i++)
    particles[i].y += 1; // counts: sectors 131072 ideal_sectors 32768 double_operations 65536
}

static void arrays(void) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < ALL; i++)
    x[i] += 1;
}

static void column_for_each_thread(void) {
#pragma omp target teams distribute parallel for
  for (int j = 0; j < N; j++)
    for (int i = 0; i < N; i++)
      a[i][j] += 1;
}

static void teams_alone(void) {
#pragma omp target teams distribute
  for (int i = 0; i < ALL; i++)
    x[i] += 1;
}

static void on_demand(void) {
#pragma omp target teams distribute parallel for schedule(dynamic) num_teams(1) thread_limit(64)
  for (int i = 0; i < 512; i++)
    x[i] += 1; // counts: requests 32|16 sectors 256 ideal_sectors 256
}

static double atomic_sum(void) {
  double sum = 0;
#pragma omp target teams distribute parallel for map(tofrom : sum)
  for (int i = 0; i < ALL; i++)
#pragma omp atomic
    sum += x[i];
  return sum;
}

static double reduced_sum(void) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < ALL; i++)
    sum += x[i]; // counts: requests 2048|1024 sectors 16384
  return sum;
}

// A call with side effects between the two directives keeps the optimiser from converting the kernel.
static void generic(void) {
#pragma omp target teams distribute thread_limit(256)
  for (int i = 0; i < N; i++) {
    if (a[i][0] < 0)
      printf("row %d is negative\n", i);
#pragma omp parallel for
    for (int j = 0; j < N; j++)
      a[i][j] += 1;
  }
}

static double with_address(double value, int at) {
  double own[128];
  own[at] = value;
  if (value < 0)
    printf("%p\n", (void *)own);
  return own[at] + 1;
}

static void on_heap(int length) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < 4096; i++)
    x[i] = with_address(x[i], i % length);
}

static void on_stack(int length) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < 4096; i++) {
    double own[128];
    own[i % length] = x[i];
    x[i] = own[i % length] + 1;
  }
}

int main(void) {
#pragma omp target data map(a, b, x, particles)
  {
    across_rows(), along_rows(), row_for_each_thread(), column_for_each_thread(), generic();
    transposes(), edge(), structures(), arrays(), teams_alone();
    CHECK_EQ(atomic_sum(), 2 * ALL);
    CHECK_EQ(reduced_sum(), 2 * ALL);
    on_demand(), on_heap(128), on_stack(128);
  }
  CHECK_EQ(a[7][9], 5);
  CHECK_EQ(x[9], 5);
  return check_status();
}

// A section of several dimensions attaches its pointer, and maps just the elements that it names.
//
// RUN: values
//
// RUN: names
// ENV: LIBOMPTARGET_INFO=1
// STDERR: tofrom\(grid\.rows\[1:n\]\[0:4\]\)\[48\]
// STDERR: tofrom\(grid\.rows\[2:n - 2\]\[1:2\]\)\[8\]
// STDERR: to\(pointer->planes\[1:n\]\[:\]\[:\]\)\[72\]
#include "check.h"

struct Grid {
  int (*rows)[4];
  int (*planes)[2][3];
  int own[3][4];
};

int (*global)[4];
#pragma omp declare target(global)

static int from_global(void) { return global[2][3]; }

int main(int argc, char **argv) {
  int n = 2 + argc, rows[5][4] = {0}, planes[4][2][3] = {0}, seen = 0;
  struct Grid grid = {rows, planes}, *pointer = &grid;

#pragma omp target data map(to : grid) map(grid.rows[1:n][0:4])
  {
#pragma omp target
    grid.rows[1][0] = 1, grid.rows[3][3] = 2;
    CHECK_EQ(rows[1][0], 0);
  }
  CHECK(rows[1][0] == 1 && rows[3][3] == 2);

#pragma omp target data map(to : grid) map(grid.rows[2:n - 2][1:2])
  {
#pragma omp target
    grid.rows[2][1] = 3, grid.rows[2][2] = 4;
    rows[2][0] = rows[2][3] = 5;
    CHECK_EQ(rows[2][1], 0);
  }
  CHECK(rows[2][0] == 5 && rows[2][1] == 3 && rows[2][2] == 4 && rows[2][3] == 5);

  planes[3][1][2] = 6;
#pragma omp target map(to : pointer[0:1], pointer->planes[1:n][:][:]) map(seen)
  seen = pointer->planes[3][1][2]++;
  CHECK(seen == 6 && planes[3][1][2] == 6);

#pragma omp target map(grid.own[1:2][:])
  grid.own[2][3] = 7;
  CHECK_EQ(grid.own[2][3], 7);

  global = rows;
#pragma omp target enter data map(to : global[1:n][0:4])
  rows[2][3] = 0;
#pragma omp target map(seen)
  seen = from_global();
#pragma omp target exit data map(release : global[1:n][0:4])
  CHECK_EQ(seen, 5);
  return check_status();
}

// `target update` with strides moves exactly the elements that it names.
// DEVICES: host
//
// RUN: from-the-start
// DEVICES: host llvm
// ARGS: from_the_start
//
// LLVM 22 moves the wrong elements.
// RUN: with-offsets
// ARGS: with_offsets
//
// RUN: outer-steps
// ARGS: outer_steps
//
// RUN: variable-lengths
// ARGS: variable_lengths
//
// RUN: variable-steps
// ARGS: variable_steps
//
// RUN: other-forms
// ARGS: other_forms
//
// Whole rows go in one copy.
// RUN: whole-rows
// ARGS: whole_rows
// ENV: LIBOMPTARGET_INFO=32
// STDERR-COUNT: 1 Copying data from device to host
// STDERR: from device to host.*Size=96,
//
// RUN: negative
// ARGS: negative
// STATUS: failure
// STDERR: `line\[4 : 2 : step\]` has a size of -4 bytes
#include "support/host.h"

#define PRAGMA(...) _Pragma(#__VA_ARGS__)

static int selects(int index, int lower, int count, int stride) {
  return index >= lower && (index - lower) % stride == 0 && (index - lower) / stride < count;
}

// Updates `section` of `array` in each direction. `selected` says whether element `i` is in it.
#define CHECK_UPDATES(type, array, section, selected)                                              \
  do {                                                                                             \
    type *flat = (type *)array;                                                                    \
    int length = sizeof array / sizeof(type), wrong_from = 0, wrong_to = 0;                        \
    for (int i = 0; i < length; i++)                                                               \
      flat[i] = 1 + i % 100;                                                                       \
    PRAGMA(omp target enter data map(to : array))                                                  \
    memset(array, 0, sizeof array);                                                                \
    PRAGMA(omp target update from(array section))                                                  \
    for (int i = 0; i < length; i++)                                                               \
      wrong_from += flat[i] != (selected ? 1 + i % 100 : 0), flat[i] = 0;                          \
    PRAGMA(omp target update to(array section))                                                    \
    PRAGMA(omp target exit data map(from : array))                                                 \
    for (int i = 0; i < length; i++)                                                               \
      wrong_to += flat[i] != (selected ? 0 : 1 + i % 100);                                         \
    CHECK_EQ(wrong_from, 0);                                                                       \
    CHECK_EQ(wrong_to, 0);                                                                         \
  } while (0)

static int line[12], plane[8][8];
static double cube[4][5][6];
static char text[4][8];

static void from_the_start(void) {
  CHECK_UPDATES(int, line, [0 : 4 : 3], selects(i, 0, 4, 3));
  CHECK_UPDATES(int, plane, [0 : 3 : 2][0 : 2 : 3],
                selects(i / 8, 0, 3, 2) && selects(i % 8, 0, 2, 3));
}

static void with_offsets(void) {
  CHECK_UPDATES(int, plane, [1 : 3][2 : 4], selects(i / 8, 1, 3, 1) && selects(i % 8, 2, 4, 1));
  CHECK_UPDATES(int, line, [1 : 3 : 2], selects(i, 1, 3, 2));
  CHECK_UPDATES(int, line, [5 : 2 : 6], selects(i, 5, 2, 6));
  CHECK_UPDATES(int, plane, [0 : 2 : 2][1 : 2 : 3],
                selects(i / 8, 0, 2, 2) && selects(i % 8, 1, 2, 3));
  CHECK_UPDATES(int, plane, [0 : 2 : 4][0 : 8], selects(i / 8, 0, 2, 4));
  CHECK_UPDATES(int, plane, [0 : 8][5 : 1 : 2], i % 8 == 5);
  CHECK_UPDATES(double, cube, [0 : 2 : 2][2 : 3][1 : 2 : 4],
                selects(i / 30, 0, 2, 2) && selects(i / 6 % 5, 2, 3, 1) && selects(i % 6, 1, 2, 4));
  CHECK_UPDATES(char, text, [1 : 2][2 : 3 : 2],
                selects(i / 8, 1, 2, 1) && selects(i % 8, 2, 3, 2));
}

// clang 22 does not pass the step of an outer dimension.
static void outer_steps(void) {
  CHECK_UPDATES(int, plane, [1 : 2 : 2][1 : 2 : 3],
                selects(i / 8, 1, 2, 2) && selects(i % 8, 1, 2, 3));
  CHECK_UPDATES(int, plane, [3 : 2 : 4][0 : 8], selects(i / 8, 3, 2, 4));
}

// For these it passes a size in bytes where the number of dimensions belongs.
static void variable_lengths(void) {
  for (int n = 0; n <= 4; n++) {
    CHECK_UPDATES(int, line, [1 : n : 3], selects(i, 1, n, 3));
    CHECK_UPDATES(int, plane, [2 : 3][1 : n : 2], selects(i / 8, 2, 3, 1) && selects(i % 8, 1, n, 2));
    CHECK_UPDATES(int, plane, [0 : n : 2][1 : 4], selects(i / 8, 0, n, 2) && selects(i % 8, 1, 4, 1));
    CHECK_UPDATES(int, plane, [1 : 2][n : 2 : 3], selects(i / 8, 1, 2, 1) && selects(i % 8, n, 2, 3));
    CHECK_UPDATES(char, text, [1 : 2][0 : n : 2], selects(i / 8, 1, 2, 1) && selects(i % 8, 0, n, 2));
    CHECK_UPDATES(double, cube, [1 : 2][0 : 1][1 : n],
                  selects(i / 30, 1, 2, 1) && i / 6 % 5 == 0 && selects(i % 6, 1, n, 1));
  }
}

// It drops a step that is a variable, and the bounds of an inner dimension that has no step.
static void variable_steps(void) {
  for (int n = 1; n <= 3; n++) {
    CHECK_UPDATES(int, line, [2 : 3 : n], selects(i, 2, 3, n));
    CHECK_UPDATES(int, plane, [0 : 8][1 : : n], selects(i % 8, 1, 8, n));
    CHECK_UPDATES(int, plane, [1 : 2 : n][n : 2], selects(i / 8, 1, 2, n) && selects(i % 8, n, 2, 1));
    CHECK_UPDATES(int, plane, [ : 8][0 : n], i % 8 < n);
    CHECK_UPDATES(int, plane, [n][0 : 2 : 2], i / 8 == n && selects(i % 8, 0, 2, 2));
    CHECK_UPDATES(int, plane, [n > 1 ? 2 : 3 : 4][n], selects(i / 8, n > 1 ? 2 : 3, 4, 1) && i % 8 == n);
    CHECK_UPDATES(double, cube, [1 : 2 : 2][0 : n][ : ], selects(i / 30, 1, 2, 2) && i / 6 % 5 < n);
  }
}

static void other_forms(void) {
  struct {
    int count, a[6], b[6];
  } s = {3, {1, 2, 3, 4, 5, 6}, {7, 8, 9, 10, 11, 12}};
  int(*rows)[3] = (int(*)[3])s.b, step = 2, order = 0;
#pragma omp target data map(to : s)
  {
    memset(&s, 0, sizeof s);
    s.count = 2;
#pragma omp target update from(s.count, s.a[1 : s.count : step]) from(present : s.b[0 : 2 : 3])
    CHECK(s.count == 3 && s.a[1] == 2 && s.a[2] == 0 && s.a[3] == 4 && s.a[5] == 0);
    CHECK(s.b[0] == 7 && s.b[1] == 0 && s.b[3] == 10);
#pragma omp target update from(s.a[0 : 3 : step]) if (step < 0)
    CHECK_EQ(s.a[0], 0);
#pragma omp target update from(rows[0 : 2][2]) nowait depend(out : order)
#pragma omp taskwait depend(in : order)
    CHECK(s.b[1] == 0 && s.b[2] == 9 && s.b[4] == 0 && s.b[5] == 12);
  }
}

static void whole_rows(void) {
  int width = 8;
#pragma omp target data map(to : plane)
  {
#pragma omp target update from(plane[2 : 3][0 : width])
  }
}

static void negative(void) {
  int step = -1;
#pragma omp target data map(to : line)
  {
#pragma omp target update from(line[4 : 2 : step])
  }
}

int main(int argc, char **argv) {
#pragma omp target
  {}
  SCENARIO(from_the_start);
  SCENARIO(with_offsets);
  SCENARIO(outer_steps);
  SCENARIO(variable_lengths);
  SCENARIO(variable_steps);
  SCENARIO(other_forms);
  SCENARIO(whole_rows);
  SCENARIO(negative);
  return 2;
}

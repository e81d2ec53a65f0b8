// `target update` with strides moves exactly the elements that it names.
// DEVICES: host
// FLAGS: -g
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

// clang 22 does not pass the step of an outer dimension, which Ferry reads from the section's name.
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

int main(int argc, char **argv) {
#pragma omp target
  {}
  SCENARIO(from_the_start);
  SCENARIO(with_offsets);
  SCENARIO(outer_steps);
  SCENARIO(variable_lengths);
  return 2;
}

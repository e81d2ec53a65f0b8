// User-defined mappers.
// DEVICES: host amdgpu
//
// RUN: copies
// DEVICES: host amdgpu llvm
// ARGS: copies
//
// LLVM 22 leaves the structure mapped.
// RUN: unmaps
// ARGS: unmaps
#include "support/host.h"

typedef struct {
  int length, *data;
} Vector;
// These come first, or the default mapper would apply to their own `v`.
#pragma omp declare mapper(head : Vector v) map(v, v.data[0 : 1])
#pragma omp declare mapper(input : Vector v) map(to : v, v.data[0 : v.length])
#pragma omp declare mapper(Vector v) map(v, v.data[0 : v.length])

typedef struct {
  int count;
  Vector *rows, extra;
} Matrix;
#pragma omp declare mapper(Matrix m) map(m.count, m.rows, m.rows[0 : m.count], m.extra)

// Static, so that what one function leaves mapped cannot meet another's data.
static void the_default_mapper_copies_deeply(void) {
  static int data[3] = {1, 2, 3};
  static Vector v = {3, data};
#pragma omp target
  v.data[2] += v.length;
  CHECK(v.data == data && data[2] == 6);
}

static void a_named_mapper_is_used_on_request(void) {
  static int data[2][3];
  static Vector a = {3, data[0]}, b = {3, data[1]};
#pragma omp target data map(mapper(head), tofrom : a) map(mapper(input), tofrom : b)
  {
    CHECK(is_present(&data[0][0]) && !is_present(&data[0][1]) && is_present(&data[1][2]));
    set_device_value(&data[0][0], 1);
    set_device_value(&data[1][2], 1);
  }
  CHECK(data[0][0] == 1 && data[1][2] == 0);
}

static void updates_go_through_the_mapper(void) {
  static int data[2] = {1, 2};
  static Vector v = {2, data};
#pragma omp target enter data map(to : v)
  data[1] = 5;
#pragma omp target update to(v)
#pragma omp target
  v.data[0] = v.data[1]++;
  CHECK_EQ(data[0], 1);
#pragma omp target update from(mapper(head) : v)
  CHECK(v.data == data && data[0] == 5 && data[1] == 5);
#pragma omp target exit data map(from : v)
  CHECK(v.data == data && data[1] == 6);
}

static void mappers_nest(void) {
  static int data[3][2];
  static Vector rows[2] = {{2, data[0]}, {2, data[1]}};
  static Matrix m = {2, rows, {2, data[2]}};
#pragma omp target map(m)
  m.rows[0].data[1] = 1, m.rows[1].data[1] = 2, m.extra.data[1] = 3;
  CHECK(data[0][1] == 1 && data[1][1] == 2 && data[2][1] == 3);
  CHECK(m.rows == rows && rows[1].data == data[1] && m.extra.data == data[2]);
}

static void copies(void) {
  the_default_mapper_copies_deeply();
  a_named_mapper_is_used_on_request();
  updates_go_through_the_mapper();
  mappers_nest();
}

// The largest has more components than the 16 bits of a map type can number.
static void arrays_leave_nothing_mapped(int count) {
  Vector *v = malloc(count * sizeof *v);
  int *data = calloc(count, sizeof *data), wrong = 0;
  for (int i = 0; i < count; i++)
    v[i] = (Vector){1, &data[i]};
#pragma omp target map(v[0 : count])
  for (int i = 0; i < count; i++)
    v[i].data[0] = i + 1;
  for (int i = 0; i < count; i++)
    wrong += v[i].data != &data[i] || data[i] != i + 1 || is_present(&data[i]) || is_present(&v[i]);
  CHECK_EQ(wrong, 0);
  free(data), free(v);
}

static void references_are_counted_once(void) {
  int data[2] = {0};
  Vector row = {1, &data[0]};
  Matrix m = {1, &row, {1, &data[1]}};
#pragma omp target enter data map(to : m)
#pragma omp target map(m)
  m.rows[0].data[0] = m.extra.data[0] = 1;
  CHECK(is_present(&m) && is_present(&row) && data[0] == 0 && data[1] == 0);
#pragma omp target exit data map(from : m)
  CHECK(data[0] == 1 && data[1] == 1 && row.data == data && m.rows == &row);
  CHECK(!is_present(&m) && !is_present(&row) && !is_present(&data[0]) && !is_present(&data[1]));
}

static void empty_vectors_are_fine(void) {
  int data = 0;
  Vector v[2] = {{0, NULL}, {1, &data}};
#pragma omp target map(v[0 : 2])
  v[1].data[0] = v[0].data == NULL;
  CHECK(data == 1 && v[0].data == NULL && !is_present(v));
}

static void unmaps(void) {
  arrays_leave_nothing_mapped(1);
  arrays_leave_nothing_mapped(3);
  arrays_leave_nothing_mapped(40000);
  references_are_counted_once();
  empty_vectors_are_fine();
}

int main(int argc, char **argv) {
  SCENARIO(copies);
  SCENARIO(unmaps);
  return 2;
}

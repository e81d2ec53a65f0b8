// The rules of the map clause, one function each. A device has its own copy of mapped data, so a
// missing or needless transfer changes a value.
//
// RUN: rules
// DEVICES: all llvm
// ARGS: rules
//
// LLVM 22 copies back only for the alias that it happens to unmap last.
// RUN: aliases
// ARGS: aliases
#include "support/host.h"
#include <stdint.h>

static void map_types_copy_in_their_direction(void) {
  int to = 1, from = 2, both = 3, neither = 4, seen = 0;
#pragma omp target map(to : to) map(from : from, seen) map(tofrom : both) map(alloc : neither)
  seen = to + both, to = from = both = neither = 9;
  CHECK(seen == 4 && to == 1 && from == 9 && both == 9 && neither == 4);
  CHECK(!is_present(&to) && !is_present(&from) && !is_present(&both) && !is_present(&neither));
}

static void only_the_first_and_last_reference_copy(void) {
  int x = 1;
#pragma omp target enter data map(to : x)
  x = 2;
#pragma omp target enter data map(to : x)
  CHECK_EQ(device_value(&x), 1);
#pragma omp target exit data map(from : x)
  CHECK(x == 2 && is_present(&x));
#pragma omp target exit data map(from : x)
  CHECK(x == 1 && !is_present(&x));
}

static void always_copies_whatever_the_count(void) {
  int x = 1;
#pragma omp target data map(to : x)
  {
    x = 2;
#pragma omp target map(always, tofrom : x)
    x *= 10;
    CHECK_EQ(x, 20);
  }
}

static void release_counts_and_delete_does_not(void) {
  int x = 1;
  for (int i = 0; i < 3; i++) {
#pragma omp target enter data map(to : x)
  }
  x = 2;
#pragma omp target exit data map(release : x)
  CHECK(is_present(&x));
#pragma omp target exit data map(delete : x)
  CHECK(x == 2 && !is_present(&x));
}

static void absent_data_is_ignored_on_exit_and_update(void) {
  int x = 1;
#pragma omp target exit data map(from : x)
#pragma omp target exit data map(delete : x)
#pragma omp target update to(x)
#pragma omp target update from(x)
  CHECK(x == 1 && !is_present(&x));
}

static void hold_survives_delete(void) {
  int x = 1;
#pragma omp target data map(ompx_hold, tofrom : x)
  {
#pragma omp target enter data map(alloc : x)
#pragma omp target exit data map(delete : x)
#pragma omp target exit data map(from : x)
    set_device_value(&x, 2);
    CHECK_EQ(x, 1);
  }
  CHECK(x == 2 && !is_present(&x));

#pragma omp target data map(ompx_hold, tofrom : x)
  {
#pragma omp target enter data map(alloc : x)
    set_device_value(&x, 3);
  }
  CHECK(x == 2 && is_present(&x));
#pragma omp target exit data map(from : x)
  CHECK(x == 3 && !is_present(&x));
}

static void sections_keep_their_indices(void) {
  int a[10] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
#pragma omp target data map(to : a[4 : 4])
  {
    CHECK(!is_present(&a[3]) && is_present(&a[4]) && is_present(&a[7]) && !is_present(&a[8]));
#pragma omp target map(a[5 : 2])
    a[5] = a[6] = -a[4];
#pragma omp target update from(a[6 : 1])
    CHECK(a[5] == 5 && a[6] == -4);
  }
}

static void neighbours_are_separate_mappings(void) {
  int a[8] = {0};
#pragma omp target enter data map(to : a[0 : 4])
#pragma omp target enter data map(to : a[4 : 4])
  set_device_value(&a[4], 1);
#pragma omp target exit data map(from : a[0 : 4])
  CHECK(!is_present(&a[3]) && is_present(&a[4]) && a[4] == 0);
#pragma omp target exit data map(from : a[4 : 4])
  CHECK_EQ(a[4], 1);
}

static void the_last_exit_copies_only_its_section(void) {
  int a[4] = {0};
#pragma omp target enter data map(to : a)
#pragma omp target
  a[0] = a[1] = a[2] = a[3] = 1;
#pragma omp target exit data map(from : a[1 : 2])
  CHECK(a[0] == 0 && a[1] == 1 && a[2] == 1 && a[3] == 0 && !is_present(a));
}

static void an_implicit_map_uses_the_part_that_is_present(void) {
  int a[8] = {0};
#pragma omp target data map(a[2 : 3])
#pragma omp target
  a[3] = 7;
  CHECK(a[3] == 7 && !is_present(&a[3]));
}

static void pointers_find_what_is_mapped(void) {
  int a[4] = {0}, unmapped, *inside = &a[1], *outside = &unmapped, *null = NULL;
  uintptr_t seen_outside, seen_null;
#pragma omp target data map(a)
#pragma omp target map(from : seen_outside, seen_null)
  {
    inside[1] = 1, inside[-1] = 2;
    seen_outside = (uintptr_t)outside, seen_null = (uintptr_t)null;
  }
  CHECK(a[2] == 1 && a[0] == 2 && seen_outside == (uintptr_t)outside && seen_null == 0);
}

// Both name the same storage, so it is new to both, and last for both.
static void aliases(void) {
  int a[4] = {1, 2, 3, 4}, *p = a, *q = a;
#pragma omp target map(alloc : p[0 : 4]) map(tofrom : q[0 : 4])
  q[0] = p[3];
  CHECK_EQ(a[0], 4);
#pragma omp target map(tofrom : p[0 : 4]) map(alloc : q[0 : 4])
  q[1] = p[2];
  CHECK(a[1] == 3 && !is_present(a));
}

struct Record {
  char tag;
  int first, second;
  double aligned;
  int *values;
  int last;
};

static void members_move_alone_and_stay_aligned(void) {
  struct Record r = {'r', 1, 2, 3, NULL, 4};
  int misalignment;
#pragma omp target map(to : r.first) map(tofrom : r.aligned) map(from : misalignment)
  {
    volatile uintptr_t address = (uintptr_t)&r.aligned;
    misalignment = address % _Alignof(double);
    r.aligned += r.first, r.first = 9;
  }
  CHECK(misalignment == 0 && r.first == 1 && r.second == 2 && r.aligned == 4 && r.last == 4);
  CHECK(!is_present(&r.first));
}

static void attached_pointers_differ_on_each_side(void) {
  int values[4] = {0};
  struct Record r = {.values = values};
#pragma omp target data map(r, r.values[1 : 3])
  {
    r.first = 5;
#pragma omp target update to(r)
#pragma omp target
    r.values[2] = r.first, r.last = 6;
    CHECK_EQ(values[2], 0);
#pragma omp target update from(r)
    CHECK(r.values == values && r.last == 6);
#pragma omp target map(always, tofrom : r)
    r.values[3] = 7;
    CHECK(r.values == values && values[3] == 0);
  }
  CHECK(r.values == values && values[2] == 5 && values[3] == 7);
  CHECK(!is_present(&r) && !is_present(&values[1]));
}

static void a_pointer_is_attached_again_to_new_data(void) {
  int one = 1, two = 2, seen;
  struct Record r = {.values = &one};
#pragma omp target enter data map(to : r)
  for (int round = 1; round <= 2; round++, r.values = &two) {
#pragma omp target enter data map(to : r.values[0 : 1])
#pragma omp target map(from : seen)
    seen = r.values[0]++;
    CHECK_EQ(seen, round);
#pragma omp target exit data map(release : r.values[0 : 1])
  }
#pragma omp target exit data map(delete : r)
  CHECK(one == 1 && two == 2 && !is_present(&one) && !is_present(&two) && !is_present(&r));
}

static void rows_attach_to_their_table(void) {
  int storage[3][2] = {0}, *table[3] = {storage[2], storage[0], storage[1]}, **rows = table;
#pragma omp target enter data map(to : rows[0 : 3])
  for (int i = 0; i < 3; i++) {
#pragma omp target enter data map(to : rows[i][0 : 2])
  }
#pragma omp target
  for (int i = 0; i < 3; i++)
    rows[i][1] = i + 1;
  CHECK_EQ(storage[2][1], 0);
  for (int i = 0; i < 3; i++) {
#pragma omp target exit data map(from : rows[i][0 : 2])
  }
#pragma omp target exit data map(delete : rows[0 : 3])
  CHECK(storage[2][1] == 1 && storage[0][1] == 2 && storage[1][1] == 3 && rows[0] == storage[2]);
}

static void device_addresses_can_be_named(void) {
  int a[4] = {0}, x = 0, *p = a, device = omp_get_default_device();
  void *mapped_a, *mapped_x;
#pragma omp target data map(a, x)
  {
    mapped_a = omp_get_mapped_ptr(a, device), mapped_x = omp_get_mapped_ptr(&x, device);
    CHECK(mapped_a && mapped_a != a);
#pragma omp target data use_device_ptr(p) use_device_addr(x)
    {
      CHECK(p == mapped_a && &x == mapped_x);
#pragma omp target is_device_ptr(p) has_device_addr(x)
      p[1] = x = 1;
    }
    CHECK(p == a && a[1] == 0 && x == 0);
  }
  CHECK(a[1] == 1 && x == 1);
#pragma omp target data map(p[1 : 2]) use_device_ptr(p)
  CHECK_EQ(p + 1, omp_get_mapped_ptr(&a[1], device));
#pragma omp target data use_device_ptr(p)
  CHECK_EQ(p, a);
}

static void firstprivate_copies_are_the_kernels_own(void) {
  char byte = 1, odd[3] = {0, 0, 2};
  double real = 3, small[2] = {0, 4}, sum;
  long large[1000] = {[999] = 5};
#pragma omp target data map(to : small)
  {
    small[1] = 40;
#pragma omp target firstprivate(byte, odd, real, small, large) map(from : sum)
    {
      volatile uintptr_t address = (uintptr_t)small;
      sum = byte + odd[2] + real + small[1] + large[999] + address % _Alignof(double);
      byte = odd[2] = real = small[1] = large[999] = 0;
    }
  }
  CHECK(sum == 51 && byte == 1 && odd[2] == 2 && real == 3 && small[1] == 40 && large[999] == 5);
}

static void many_parameters_arrive_in_order(void) {
#define TEN(f, p) f(p##0) f(p##1) f(p##2) f(p##3) f(p##4) f(p##5) f(p##6) f(p##7) f(p##8) f(p##9)
#define FORTY(f) TEN(f, a) TEN(f, b) TEN(f, c) TEN(f, d)
#define DECLARE(name) volatile unsigned name = next++;
#define MIX(name) hash = hash * 31 + name;
  unsigned next = 1, hash = 0, on_device;
  FORTY(DECLARE)
#pragma omp target map(from : on_device)
  {
    FORTY(MIX)
    on_device = hash;
  }
  FORTY(MIX)
  CHECK_EQ(on_device, hash);
}

static void a_false_if_clause_moves_nothing(void) {
  int x = 1, never = omp_get_num_devices() < 0;
#pragma omp target data map(x) if (never)
  CHECK(!is_present(&x));
#pragma omp target data map(to : x)
#pragma omp target map(x) if (never)
  x = 2;
  CHECK_EQ(x, 2);
}

static void large_buffers_arrive_whole(void) {
  enum { COUNT = (3 << 20) + 1 };
  int *big = malloc(COUNT * sizeof *big), wrong = 0;
  for (int i = 0; i < COUNT; i++)
    big[i] = i;
#pragma omp target data map(big[1 : COUNT - 1])
  memset(big, 0, COUNT * sizeof *big);
  for (int i = 0; i < COUNT; i++)
    wrong += big[i] != i;
  CHECK_EQ(wrong, 0);
  free(big);
}

static void rules(void) {
  map_types_copy_in_their_direction();
  only_the_first_and_last_reference_copy();
  always_copies_whatever_the_count();
  release_counts_and_delete_does_not();
  absent_data_is_ignored_on_exit_and_update();
  hold_survives_delete();
  sections_keep_their_indices();
  neighbours_are_separate_mappings();
  the_last_exit_copies_only_its_section();
  an_implicit_map_uses_the_part_that_is_present();
  pointers_find_what_is_mapped();
  members_move_alone_and_stay_aligned();
  attached_pointers_differ_on_each_side();
  a_pointer_is_attached_again_to_new_data();
  rows_attach_to_their_table();
  device_addresses_can_be_named();
  firstprivate_copies_are_the_kernels_own();
  many_parameters_arrive_in_order();
  a_false_if_clause_moves_nothing();
  large_buffers_arrive_whole();
}

int main(int argc, char **argv) {
  SCENARIO(rules);
  SCENARIO(aliases);
  return 2;
}

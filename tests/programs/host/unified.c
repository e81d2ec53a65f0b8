// Under unified shared memory a kernel works on the host's own data, unless `close` asks for a copy.
//
// RUN: variables
// DEVICES: all llvm
//
// LLVM 22 puts the members on the device, and leaves their structure on the host.
// RUN: members
// ARGS: members
#pragma omp requires unified_shared_memory

#include "support/host.h"
#include <stdint.h>

int global = 1, linked = 2;
#pragma omp declare target to(global) link(linked)

struct Node {
  int value;
  struct Node *next;
};

static void host_pointers_work(void) {
  struct Node last = {2, NULL}, first = {1, &last}, *list = &first;
#pragma omp target
  for (struct Node *node = list; node; node = node->next)
    node->value *= 10;
  CHECK(first.value == 10 && last.value == 20);
}

static void maps_make_no_copy(void) {
  int x = 1, *p = &x;
  uintptr_t address;
#pragma omp target data map(to : x)
  {
#pragma omp target map(to : x) map(from : address)
    x = 2, address = (uintptr_t)&x;
    CHECK(x == 2 && address == (uintptr_t)&x);
#pragma omp target update from(x)
#pragma omp target data use_device_ptr(p)
    CHECK(p == &x && x == 2);
  }
}

static void close_makes_a_copy(void) {
  int x = 1;
#pragma omp target data map(close, tofrom : x)
  {
#pragma omp target map(tofrom : x)
    x = 2;
    CHECK(x == 1 && is_present(&x));
#pragma omp target update from(x)
    CHECK_EQ(x, 2);
    set_device_value(&x, 3);
  }
  CHECK_EQ(x, 3);
}

static void globals_are_shared(void) {
  global = 10, linked = 20;
#pragma omp target
  global++, linked++;
  CHECK(global == 11 && linked == 21);
}

static void members(void) {
  struct {
    int a, gap[4], b;
  } s = {1, {0}, 2};
#pragma omp target data map(close, tofrom : s.a, s.b)
  {
#pragma omp target map(s.a, s.b)
    s.a += 10, s.b += 10;
    CHECK(s.a == 1 && s.b == 2);
  }
  CHECK(s.a == 11 && s.b == 12 && !is_present(&s.a) && !is_present(&s.b));
#pragma omp target map(close, tofrom : s.a) map(s.b)
  s.a += 10, s.b += 10;
  CHECK(s.a == 21 && s.b == 22 && !is_present(&s.a));
}

int main(int argc, char **argv) {
  SCENARIO(members);
  host_pointers_work();
  maps_make_no_copy();
  close_makes_a_copy();
  globals_are_shared();
  return check_status();
}

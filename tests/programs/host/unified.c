// Under unified shared memory a kernel works on the host's own data, unless `close` asks for a copy.
// DEVICES: all llvm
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

int main(void) {
  host_pointers_work();
  maps_make_no_copy();
  close_makes_a_copy();
  globals_are_shared();
  return check_status();
}

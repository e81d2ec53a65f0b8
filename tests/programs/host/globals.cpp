// What an image holds besides kernels, and what C++ adds to mapping.
//
// RUN: mapped
// DEVICES: all llvm
// ARGS: mapped
//
// LLVM 22 leaves the host's `this` in the lambda.
// RUN: captured-this
// ARGS: captured_this
#include "support/host.h"

int counter = 5, *cursor, linked[3] = {1, 2, 3};
#pragma omp declare target to(counter, cursor) link(linked)

#pragma omp begin declare target
struct Constructed {
  int value;
  Constructed() : value(counter * 2) {}
} constructed;

int sum_of_linked() { return linked[0] + linked[1] + linked[2]; }
int at_cursor() { return cursor[1]++; }
#pragma omp end declare target

static void globals_are_always_present() {
  counter = 6;
  CHECK_EQ(device_value(&counter), 5);
#pragma omp target map(tofrom : counter)
  counter += 10;
#pragma omp target exit data map(delete : counter)
  CHECK(counter == 6 && is_present(&counter));
#pragma omp target update from(counter)
  CHECK_EQ(counter, 15);
#pragma omp target map(always, tofrom : counter)
  counter++;
  CHECK_EQ(counter, 16);
}

static void constructors_run_on_the_device() {
  constructed.value = 0;
  CHECK_EQ(device_value(&constructed.value), 10);
}

static void linked_globals_are_present_while_mapped() {
  for (int round = 0, sum; round < 2; round++) {
    CHECK(!is_present(linked));
#pragma omp target map(linked) map(from : sum)
    sum = sum_of_linked(), linked[0] += 10;
    CHECK_EQ(sum, 6 + 10 * round);
  }
}

static void global_pointers_are_attached() {
  int data[2] = {1, 2}, seen;
  cursor = data;
#pragma omp target data map(to : cursor[0 : 2])
#pragma omp target map(from : seen)
  seen = at_cursor();
  CHECK(seen == 2 && data[1] == 2 && cursor == data);
}

template <typename Body> static void offload(int count, Body body) {
#pragma omp target
  for (int i = 0; i < count; i++)
    body(i);
}

// Inline, as clang 22 loses the kernel of a template whose lambda has internal linkage.
inline void lambdas_reach_what_they_capture() {
  int data[3] = {1, 2, 3}, *pointer = data, scale = 10, total = 0;
#pragma omp target data map(data, total)
  {
    offload(3, [=](int i) { pointer[i] *= scale; });
    offload(3, [&data, &total](int i) { total += data[i]; });
    CHECK(data[2] == 3 && total == 0);
  }
  CHECK(data[2] == 30 && total == 60);
  auto by_reference = [&](int step) { total += step * scale; };
#pragma omp target map(tofrom : total)
  by_reference(2);
  by_reference(1);
  CHECK_EQ(total, 90);
}

class Accumulator {
  int total = 0, *values, count;

public:
  Accumulator(int *values, int count) : values(values), count(count) {}

  int add() {
#pragma omp target map(this->total) map(to : values[0 : count], count)
    for (int i = 0; i < count; i++)
      total += values[i]++;
    return total;
  }

  int add_through_lambda() {
#pragma omp target data map(this[0 : 1])
    offload(2, [this](int) { total += count; });
    return total;
  }
};

static void members_and_references_are_mapped() {
  int values[3] = {1, 2, 3}, &last = values[2], *pointer = values, *&alias = pointer;
  Accumulator accumulator(values, 3);
  CHECK(accumulator.add() == 6 && accumulator.add() == 12 && values[0] == 1);
#pragma omp target map(last) map(alias[0 : 2])
  last = alias[1]++;
  CHECK(values[1] == 3 && values[2] == 2 && pointer == values && !is_present(values));
}

static void captured_this() { CHECK_EQ(Accumulator(nullptr, 3).add_through_lambda(), 6); }

static void mapped() {
  globals_are_always_present();
  constructors_run_on_the_device();
  linked_globals_are_present_while_mapped();
  global_pointers_are_attached();
  members_and_references_are_mapped();
  lambdas_reach_what_they_capture();
}

int main(int argc, char **argv) {
  SCENARIO(mapped);
  SCENARIO(captured_this);
  return 2;
}

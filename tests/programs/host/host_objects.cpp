// clang 23 lets a kernel call the virtual functions of an object that the host has made.
// DEVICES: host amdgpu
// CLANG: 23
#include "check.h"

#pragma omp begin declare target
struct Shape {
  virtual int sides() { return 0; }
};

struct Square : Shape {
  int sides() override { return omp_is_initial_device() ? -1 : 4; }
};
#pragma omp end declare target

int main() {
  Square square;
  Shape *shape = &square;
  int sides = 0;
#pragma omp target map(to : square) map(from : sides)
  sides = shape->sides();
  CHECK_EQ(sides, 4);
  return check_status();
}

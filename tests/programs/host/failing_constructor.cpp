// A device constructor that traps ends the program, whichever routine first needs its image.
//
// DEVICES: gpu
// LAUNCHES: none
// STATUS: failure
// STDERR: constructors.* trapped
// STDOUT-NOT: went on
//
// RUN: mapped-pointer
// ARGS: mapped_pointer
//
// RUN: is-present
#include <check.h>

struct Trap {
  int value;
  Trap() {
    if (!omp_is_initial_device())
      __builtin_trap();
  }
} trap;
#pragma omp declare target(trap)

int main(int argc, char **argv) {
  if (run_is(argc, argv, "mapped_pointer"))
    omp_get_mapped_ptr(&trap, 0);
  else
    is_present(&trap);
  puts("went on");
}

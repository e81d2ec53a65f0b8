// A mapping error names the variable, both ranges, this directive and the one that led to it.
// DEVICES: host
// FLAGS: -g
// STATUS: failure
// STDOUT-NOT: survived
//
// RUN: extends
// ARGS: extends
// STDERR: `field\[0:100\]` .* overlaps .* `field\[0:50\]`
// STDERR: wanted: .*800 bytes.*errors.c:1002
// STDERR: mapped: .*400 bytes.*errors.c:1001
// STDERR: help: a mapping cannot grow
// STDERR: ^errors.c:1002:1: omptarget fatal error 1: failure of target construct while offloading
//
// RUN: starts-before
// ARGS: starts_before
// STDERR: `field\[30:20\]` .* overlaps .* `field\[40:20\]`
// STDERR: wanted: .*errors.c:2002.*\n.*mapped: .*errors.c:2001
//
// RUN: present-after-unmapping
// ARGS: present_after_unmapping
// STDERR: `field\[10:10\]` must be `present`
// STDERR: wanted: .*80 bytes.*errors.c:3003
// STDERR: mapped: .*800 bytes.*errors.c:3001
// STDERR: unmapped by .*errors.c:3002
//
// RUN: present-in-part
// ARGS: present_in_part
// STDERR: `field\[40:20\]` .* `field\[0:50\]`
// STDERR: wanted: .*errors.c:4002.*\n.*mapped: .*errors.c:4001
//
// RUN: present-on-update
// ARGS: present_on_update
// STDERR: `field` must be `present`.*\n.*errors.c:5001.*\n.*help: map it first
//
// RUN: present-on-exit
// ARGS: present_on_exit
// STDERR: `field` must be `present`.*\n.*errors.c:6001
//
// RUN: too-large
// ARGS: too_large
// STDERR: out of memory.* 70368744177664 bytes of `huge
// STDERR: errors.c:7002
//
// RUN: negative-length
// ARGS: negative_length
// STDERR: `field\[0:length\]`
// STDERR: errors.c:8002
#include "support/host.h"

static double field[100];

#line 1000
static void extends(void) {
#pragma omp target enter data map(to : field[0 : 50])
#pragma omp target map(field[0 : 100])
  field[99] = 1;
}

#line 2000
static void starts_before(void) {
#pragma omp target data map(field[40 : 20])
#pragma omp target data map(field[30 : 20])
  {}
}

#line 3000
static void present_after_unmapping(void) {
#pragma omp target enter data map(to : field[0 : 100])
#pragma omp target exit data map(delete : field[0 : 100])
#pragma omp target map(present, alloc : field[10 : 10])
  field[10] = 1;
}

#line 4000
static void present_in_part(void) {
#pragma omp target enter data map(to : field[0 : 50])
#pragma omp target update from(present : field[40 : 20])
}

#line 5000
static void present_on_update(void) {
#pragma omp target update to(present : field)
}

#line 6000
static void present_on_exit(void) {
#pragma omp target exit data map(present, from : field)
}

#line 7000
static void too_large(void) {
  double *huge = field;
#pragma omp target enter data map(alloc : huge[0 : 1L << 43])
}

#line 8000
static void negative_length(void) {
  long length = -omp_get_num_devices();
#pragma omp target enter data map(to : field[0 : length])
}

static int run(int argc, char **argv) {
  SCENARIO(extends);
  SCENARIO(starts_before);
  SCENARIO(present_after_unmapping);
  SCENARIO(present_in_part);
  SCENARIO(present_on_update);
  SCENARIO(present_on_exit);
  SCENARIO(too_large);
  SCENARIO(negative_length);
  return 0;
}

int main(int argc, char **argv) {
#pragma omp target
  {}
  run(argc, argv);
  puts("survived");
}

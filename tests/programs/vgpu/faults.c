// Each way in which a kernel can fail is reported with its team, thread and line, and none hangs.
//
// DEVICES: gpu
// OPT: -O0 -O2
// FLAGS: -fopenmp-extensions
// LAUNCHES: none
// STATUS: failure
//
// RUN: trap
// ARGS: trap
// STDERR: main_l\d+.* trapped in team 2, thread 37
// STDERR: in misbehave at .*faults\.c:88
// STDERR-COUNT: 1  in __omp_offloading_
//
// RUN: null
// ARGS: null
// STDERR: wrote to invalid memory at address 0x0+10 in team 2, thread 37
// STDERR: in misbehave at .*faults\.c:90
// STDERR: help: the pointer is null
//
// RUN: in-the-c-library
// ARGS: copy
// STDERR: read from invalid memory at address 0x0+[0-9a-f]{1,4} in team 2, thread 37
// STDERR: in misbehave at .*faults\.c:92
//
// RUN: shared
// ARGS: shared
// STDERR: wrote to memory outside its team's shared memory at address .* in team 2, thread 37
//
// RUN: call
// ARGS: call
// STDERR: called an invalid function pointer at address 0x0+ in team 2, thread 37
// STDERR: in misbehave at .*faults\.c:96
//
// RUN: division
// ARGS: division
// STDERR: divided an integer by zero.* in team 2, thread 37
//
// RUN: recursion
// ARGS: recursion
// STDERR: overflowed its stack of \d+ bytes in team 2, thread 37
// STDERR: in descend at .*faults\.c:
// STDERR: help: .*LIBOMPTARGET_STACK_SIZE
//
// RUN: recursion-with-room
// ARGS: recursion
// ENV: LIBOMPTARGET_STACK_SIZE=8M
// STATUS: 0
// LAUNCHES: device
//
// RUN: while-others-spin
// ARGS: spin
// STDERR: trapped in team 2, thread 37
//
// RUN: deadlock
// DEVICES: nvptx
// ARGS: deadlock
// STDERR: waits at a barrier that can never complete in team 2, thread 0
// STDERR: threads 0-36, 38-63 wait at barrier 0
// STDERR: in meet at .*faults\.c:109
// STDERR: thread 37 waits in a warp operation with mask 0xffffffff
// STDERR: in misbehave at .*faults\.c:102
//
// RUN: host-crash
// ARGS: host
// STATUS: signal 11
// LAUNCHES: device
// STDERR-NOT: team
#include "support/gpu.h"
#include <string.h>

enum Fault { TRAP, NUL, COPY, SHARE, CALLS, DIVISION, RECURSION, SPIN, DEADLOCK, HOST };
static const char *const NAMES[] = {"trap",     "null",      "copy", "shared",   "call",
                                    "division", "recursion", "spin", "deadlock", "host"};

#if GPU_PASS
#pragma omp begin declare target
SHARED int scratch[4];

NOINLINE static int descend(int depth) {
  volatile int kept = depth;
  int below = depth == 0 ? 0 : descend(depth - 1);
  return below ^ kept;
}

NOINLINE static void misbehave(enum Fault fault, int *out, int *null, long zero) {
  if (fault == TRAP || fault == SPIN)
    __builtin_trap();
  if (fault == NUL)
    null[4] = 1;
  if (fault == COPY)
    __builtin_memcpy(out, null, zero + 4096);
  if (fault == SHARE)
    ((volatile __gpu_local int *)scratch)[zero + 4000] = 1;
  if (fault == CALLS)
    ((void (*)(void))null)();
  if (fault == DIVISION)
    *out = *out / zero;
  if (fault == RECURSION)
    *out = descend(zero + 100000);
  if (fault == DEADLOCK)
    WARP_BARRIER();
}

NOINLINE static void meet(enum Fault fault, int *out, int *null, long zero) {
  if (__gpu_block_id(0) == 2 && __gpu_thread_id(0) == 37)
    misbehave(fault, out, null, zero);
  while (fault == SPIN && !*(volatile int *)out) {}
  TEAM_BARRIER();
}
#pragma omp end declare target
#endif

int main(int argc, char **argv) {
  enum Fault fault = TRAP;
  while (strcmp(argv[1], NAMES[fault]) != 0)
    fault++;
  int out[1024] = {0};
  long zero = argc - 2;
  KERNEL(4, 64, map(out)) CALL(meet, fault, out, (int *)zero, zero);
  if (fault == HOST)
    *(volatile int *)zero = 1;
}

// What the virtual GPU cannot run is refused by name, all at once, before any of it runs.
//
// DEVICES: gpu
// LAUNCHES: none
// STATUS: failure
// STDERR: the virtual GPU cannot run the image
// STDERR: the assembly "(vabsdiff|v_sad_u8).*", used by `unusual`
// STDERR: `llvm\.(nvvm\.getctarank|amdgcn\.lerp)`, used by `unusual`
// STDERR: help: not every instruction is simulated
// STDERR: help: .*declare target
// STDERR-COUNT: 1 `__nv_never_defined`, used by `unusual`
#include "support/gpu.h"

#if GPU_PASS
#pragma omp begin declare target
// The link leaves this name to NVIDIA's library.
int __nv_never_defined(int);

NOINLINE void unusual(int *x) {
#ifdef __NVPTX__
  x[0] = __nvvm_getctarank(x);
  __asm__("vabsdiff.u32.u32.u32 %0, %1, %1;" : "=r"(x[1]) : "r"(x[0]));
#else
  x[0] = __builtin_amdgcn_lerp(x[0], 0, 1);
  __asm__("v_sad_u8 %0, %1, %1, 0" : "=v"(x[1]) : "v"(x[0]));
#endif
  x[2] = __nv_never_defined(x[1]);
}
#pragma omp end declare target
#endif

int main(void) {
  int x[3] = {0};
#pragma omp target map(x)
  CALL(unusual, x);
}

// Several devices, the default device, and OMP_TARGET_OFFLOAD.
// DEVICES: host llvm
//
// RUN: several
// DEVICES: amdgpu llvm
// ARGS: several
// ENV: FERRY_VGPU_DEVICES=4
//
// RUN: default-from-the-environment
// DEVICES: amdgpu llvm
// ARGS: where
// ENV: FERRY_VGPU_DEVICES=4 OMP_DEFAULT_DEVICE=2
// STDOUT: ^4 devices; mapped on 2; ran on a device$
//
// On LLVM 22's host devices a kernel gets the host's number.
// RUN: numbers
// DEVICES: host amdgpu
// ARGS: numbers
// ENV: FERRY_VGPU_DEVICES=2
//
// RUN: mandatory
// ARGS: where
// ENV: OMP_TARGET_OFFLOAD=Mandatory
// STDOUT: mapped on 0; ran on a device
//
// RUN: disabled
// ARGS: where
// ENV: OMP_TARGET_OFFLOAD=disabled
// LAUNCHES: fallback
// STDOUT: ^0 devices; mapped on -1; ran on the host$
//
// RUN: the-host-by-number
// ARGS: host_by_number
// ENV: OMP_TARGET_OFFLOAD=mandatory
// LAUNCHES: fallback
//
// RUN: no-such-device
// ARGS: where
// ENV: OMP_TARGET_OFFLOAD=mandatory OMP_DEFAULT_DEVICE=77
// STATUS: failure
// LAUNCHES: none
// STDERR: 77
// STDOUT-NOT: ran on
//
// RUN: the-chosen-device-has-no-image
// DEVICES: amdgpu
// ARGS: where
// ENV: FERRY_DEVICE=host
// STATUS: failure
// LAUNCHES: none
// STDERR: FERRY_DEVICE=host cannot run this program.*\n.*help:
// STDOUT-NOT: ran on
//
// RUN: a-misspelt-device-is-warned-of
// DEVICES: host
// ARGS: where
// ENV: FERRY_DEVICE=hots
// STDOUT: ran on a device
// STDERR-COUNT: 1 FERRY_DEVICE.*hots.*vgpu
#include "support/host.h"

int global = 1;
#pragma omp declare target to(global)

static void where(void) {
  int x = 0, mapped_on = -1, on_host;
#pragma omp target data map(x)
  {
    for (int device = 0; device < omp_get_num_devices(); device++)
      mapped_on = omp_target_is_present(&x, device) ? device : mapped_on;
#pragma omp target map(from : on_host)
    on_host = omp_is_initial_device();
  }
  printf("%d devices; mapped on %d; ran on %s\n", omp_get_num_devices(), mapped_on,
         on_host ? "the host" : "a device");
}

static void host_by_number(void) {
  int x = 1, host = omp_get_initial_device();
#pragma omp target enter data map(to : x) device(host)
#pragma omp target map(to : x) device(host)
  x = 2;
  CHECK(x == 2 && !is_present(&x));
}

static void numbers(void) {
  for (int device = 0, seen; device < omp_get_num_devices(); device++) {
#pragma omp target map(from : seen) device(device)
    seen = omp_get_device_num();
    CHECK_EQ(seen, device);
  }
}

static void several(void) {
  int x, count = omp_get_num_devices();
  CHECK_EQ(count, 4);
  for (int device = 0; device < count; device++) {
    x = device;
#pragma omp target enter data map(to : x) device(device)
#pragma omp target map(x) device(device) nowait
    global += x, x += 10;
  }
#pragma omp taskwait
  CHECK(!omp_target_memcpy(omp_get_mapped_ptr(&x, 0), omp_get_mapped_ptr(&x, 3), sizeof x, 0, 0, 0, 3));
  for (int device = 0; device < count; device++) {
    omp_set_default_device(device);
    CHECK_EQ(device_value(&global), 1 + device);
#pragma omp target exit data map(from : x)
    CHECK(x == (device ? 10 + device : 13) && !is_present(&x));
  }
}

int main(int argc, char **argv) {
  SCENARIO(where);
  SCENARIO(host_by_number);
  SCENARIO(numbers);
  SCENARIO(several);
  return 2;
}

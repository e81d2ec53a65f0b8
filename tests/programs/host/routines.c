// The device memory routines, and LLVM's extensions to them.
// DEVICES: host nvptx
//
// RUN: valid
// DEVICES: host nvptx llvm
// ARGS: valid
// STDERR-NOT: ferry
//
// RUN: pinned
// ARGS: pinned
//
// RUN: pinned-while-mapped
// ARGS: valid
// ENV: LIBOMPTARGET_LOCK_MAPPED_HOST_BUFFERS=on LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD=0
// STDERR-NOT: LIBOMPTARGET_
//
// LLVM 22 aborts.
// RUN: bad-arguments
// ARGS: bad_arguments
// STDERR: device.* 99
//
// RUN: bad-frees
// ARGS: bad_frees
// STDERR: \Adouble\n.*omp_target_free
// STDERR: ^foreign\n.*omp_target_free
// STDERR: ^interior\n.*omp_target_free
// STDERR: ^mapped\n.*omp_target_free
#include "support/host.h"
#include <ferry.h>

#if __clang_major__ < 22
#define omp_invalid_device -2
const char *omp_get_uid_from_device(int device);
int omp_get_device_from_uid(const char *uid);
#endif

static int device, host;

static int add_on_device(int *address, int step) {
  int sum;
#pragma omp target is_device_ptr(address) map(from : sum)
  sum = *address += step;
  return sum;
}

static void devices_are_numbered(void) {
  CHECK(host == omp_get_num_devices() && host == omp_get_device_num() && host > 0);
  CHECK_EQ(omp_get_device_from_uid(omp_get_uid_from_device(host)), host);
  CHECK_EQ(omp_get_device_from_uid(omp_get_uid_from_device(device)), device);
  CHECK_EQ(omp_get_device_from_uid("no such device"), omp_invalid_device);
  CHECK_EQ(llvm_omp_target_dynamic_shared_alloc(), NULL);
}

static void copies_honour_offsets(void) {
  int in[4] = {1, 2, 3, 4}, out[4] = {0}, size = sizeof(int);
  int *first = omp_target_alloc(sizeof in, device), *second = omp_target_alloc(sizeof in, device);
  CHECK_EQ(omp_target_memset(second, 0, sizeof in, device), second);
  CHECK_EQ(omp_target_memcpy(first, in, 2 * size, size, 2 * size, device, host), 0);
  CHECK_EQ(add_on_device(first + 2, 10), 14);
  CHECK_EQ(omp_target_memcpy(second, first, 2 * size, 2 * size, size, device, device), 0);
  CHECK_EQ(omp_target_memset(second, 1, 1, device), second);
  CHECK_EQ(omp_target_memcpy(out, second, sizeof out, 0, 0, host, device), 0);
  CHECK(out[0] == 1 && out[1] == 0 && out[2] == 3 && out[3] == 14);
  CHECK_EQ(omp_target_memcpy(first, in, 0, 0, 0, device, host), 0);
  omp_target_free(first, device), omp_target_free(second, device), omp_target_free(NULL, device);
  CHECK_EQ(omp_target_alloc(0, device), NULL);
}

static void the_host_is_a_device_too(void) {
  int x = 7, *memory = omp_target_alloc(2 * sizeof x, host);
  omp_target_memset(memory, 0, 2 * sizeof x, host);
  CHECK_EQ(omp_target_memcpy(memory, &x, sizeof x, sizeof x, 0, host, host), 0);
  CHECK(memory[0] == 0 && memory[1] == 7);
  CHECK(omp_target_is_present(&x, host) && omp_target_is_accessible(&x, sizeof x, host));
  CHECK(omp_get_mapped_ptr(&x, host) == &x && omp_get_mapped_ptr(&x, device) == NULL);
  CHECK(!omp_target_is_present(NULL, device) && omp_get_mapped_ptr(NULL, device) == NULL);
  omp_target_free(memory, host);
}

static void rectangles_are_copied(void) {
  int in[3][4][5], out[2][3][4] = {0}, wrong = 0;
  size_t in_shape[] = {3, 4, 5}, out_shape[] = {2, 3, 4}, volume[] = {2, 2, 3};
  size_t from[] = {1, 2, 1}, middle[] = {0, 1, 2}, to[] = {0, 1, 0};
  for (int i = 0; i < 60; i++)
    in[i / 20][i / 5 % 4][i % 5] = i + 1;
  int *memory = omp_target_alloc(sizeof in, device);
  CHECK(omp_target_memcpy_rect(NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, device, host) >= 3);
  CHECK(!omp_target_memcpy_rect(memory, in, sizeof(int), 3, volume, middle, from, in_shape,
                                in_shape, device, host));
  CHECK(!omp_target_memcpy_rect(out, memory, sizeof(int), 3, volume, to, middle, out_shape,
                                in_shape, host, device));
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 3; j++)
      for (int k = 0; k < 4; k++)
        wrong += out[i][j][k] != (j >= 1 && k < 3 ? in[i + 1][j + 1][k + 1] : 0);
  CHECK_EQ(wrong, 0);
  omp_target_free(memory, device);
}

static void associated_memory_stays_until_disassociated(void) {
  int a[2] = {1, 2}, *memory = omp_target_alloc(4 * sizeof(int), device);
  CHECK_EQ(omp_target_associate_ptr(a, memory, sizeof a, sizeof a, device), 0);
  CHECK_EQ(omp_target_associate_ptr(a, memory, sizeof a, sizeof a, device), 0);
  CHECK(omp_target_associate_ptr(a, memory, sizeof a, 0, device) != 0);
  CHECK_EQ(omp_get_mapped_ptr(&a[1], device), memory + 3);
#pragma omp target update to(a)
#pragma omp target map(tofrom : a)
  a[1] = 20;
#pragma omp target exit data map(delete : a)
  CHECK(a[1] == 2 && is_present(a) && add_on_device(memory + 3, 0) == 20);
  CHECK_EQ(omp_target_disassociate_ptr(a, device), 0);
  CHECK(!is_present(a) && omp_target_disassociate_ptr(a, device) != 0);
  CHECK_EQ(add_on_device(memory + 2, 0), 1);
  omp_target_free(memory, device);
#pragma omp target data map(a)
  CHECK(omp_target_disassociate_ptr(a, device) != 0 && is_present(a));
}

static void each_kind_of_memory_reaches_kernels(void) {
  int *on_device = llvm_omp_target_alloc_device(sizeof(int), device);
  int *on_host = llvm_omp_target_alloc_host(sizeof(int), device);
  int *shared = llvm_omp_target_alloc_shared(sizeof(int), device);
  int *allocated = omp_alloc(sizeof(int), llvm_omp_target_shared_mem_alloc);
  omp_target_memset(on_device, 0, sizeof(int), device);
  *on_host = 1, *shared = 2, *allocated = 3;
  CHECK_EQ(add_on_device(on_device, 10), 10);
  add_on_device(on_host, 10), add_on_device(shared, 10), add_on_device(allocated, 10);
  CHECK(*on_host == 11 && *shared == 12 && *allocated == 13);
  llvm_omp_target_free_device(on_device, device);
  llvm_omp_target_free_host(on_host, device);
  llvm_omp_target_free_shared(shared, device);
  omp_free(allocated, llvm_omp_target_shared_mem_alloc);
}

static void valid(void) {
  devices_are_numbered();
  copies_honour_offsets();
  the_host_is_a_device_too();
  rectangles_are_copied();
  associated_memory_stays_until_disassociated();
  each_kind_of_memory_reaches_kernels();
}

static void pinned(void) {
  static int data[2048] = {[100] = 1};
  int *whole = llvm_omp_target_lock_mem(data, sizeof data, device);
  int *part = llvm_omp_target_lock_mem(&data[100], sizeof(int), device);
  CHECK(whole && part == whole + 100);
  llvm_omp_target_unlock_mem(&data[100], device);
  CHECK_EQ(add_on_device(whole + 100, 1), 2);
#pragma omp target map(data)
  data[100]++;
  llvm_omp_target_unlock_mem(data, device);
  CHECK_EQ(data[100], 3);
}

static void bad_arguments(void) {
  int x = 1, y = 2, *memory = omp_target_alloc(sizeof x, device), numbers[] = {99, host + 1, -7};
  size_t one = 1, zero = 0, zeros[] = {0, 0}, ones[] = {1, 1}, too_wide[] = {1, 2};
  for (int i = 0; i < 3; i++) {
    int bad = numbers[i];
    CHECK(!omp_target_alloc(8, bad) && !llvm_omp_target_alloc_shared(8, bad));
    CHECK(!omp_target_is_present(&x, bad) && !omp_target_is_accessible(&x, 1, bad));
    CHECK(!omp_get_mapped_ptr(&x, bad) && !omp_get_uid_from_device(bad));
    CHECK(omp_target_memcpy(&y, &x, sizeof x, 0, 0, bad, host) != 0);
    CHECK(omp_target_memcpy(&y, &x, sizeof x, 0, 0, host, bad) != 0);
    CHECK(omp_target_memcpy_async(&y, &x, sizeof x, 0, 0, bad, host, 0, NULL) != 0);
    CHECK(omp_target_memcpy_rect(&y, &x, sizeof x, 1, &one, &zero, &zero, &one, &one, bad, host));
    CHECK(!omp_target_memset(&y, 0, sizeof y, bad) && !llvm_omp_target_lock_mem(&x, 1, bad));
    CHECK(omp_target_associate_ptr(&x, memory, sizeof x, 0, bad) != 0);
    CHECK(omp_target_disassociate_ptr(&x, bad) != 0);
    omp_target_free(memory, bad);
  }
  CHECK(omp_target_memcpy(NULL, &x, sizeof x, 0, 0, device, host) != 0);
  CHECK(omp_target_memcpy_rect(&y, &x, sizeof x, 0, &one, &zero, &zero, &one, &one, host, host));
  CHECK(omp_target_memcpy_rect(&y, &x, sizeof x, 2, too_wide, zeros, zeros, ones, ones, host, host));
  CHECK(!omp_target_alloc(SIZE_MAX, device) && !omp_target_alloc(SIZE_MAX / 4, device));
  CHECK_EQ(y, 2);
  omp_target_memcpy(memory, &x, sizeof x, 0, 0, device, host);
  CHECK_EQ(add_on_device(memory, 1), 2);
}

static void bad_frees(void) {
  int x = 1, *freed = omp_target_alloc(64, device), *live = omp_target_alloc(64, device);
  omp_target_memset(live, 0, 64, device);
#pragma omp target enter data map(to : x)
  omp_target_free(freed, device);
  fputs("double\n", stderr), omp_target_free(freed, device);
  fputs("foreign\n", stderr), omp_target_free(malloc(64), device);
  fputs("interior\n", stderr), omp_target_free(live + 4, device);
  fputs("mapped\n", stderr), omp_target_free(omp_get_mapped_ptr(&x, device), device);

  // Had any of those been taken, some of these would share memory.
  int *fresh[8];
  for (int i = 0; i < 8; i++) {
    size_t bytes = i % 2 ? 64 : sizeof x;
    fresh[i] = omp_target_alloc(bytes, device);
    omp_target_memset(fresh[i], i + 1, bytes, device);
  }
  for (int i = 0; i < 8; i++)
    CHECK_EQ(add_on_device(fresh[i], 0), (i + 1) * 0x01010101);
  CHECK(device_value(&x) == 1 && add_on_device(live, 0) == 0 && add_on_device(live + 4, 0) == 0);
}

int main(int argc, char **argv) {
  device = omp_get_default_device(), host = omp_get_initial_device();
  SCENARIO(valid);
  SCENARIO(pinned);
  SCENARIO(bad_arguments);
  SCENARIO(bad_frees);
  return 2;
}

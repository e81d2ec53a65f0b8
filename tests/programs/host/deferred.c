// Work that libomp schedules: `nowait`, `depend`, the asynchronous routines and interop objects.
// DEVICES: host nvptx
//
// RUN: tasks
// DEVICES: host nvptx llvm
// ARGS: tasks
//
// RUN: tasks-without-helper-threads
// ARGS: tasks
// ENV: LIBOMP_USE_HIDDEN_HELPER_TASK=0
//
// RUN: interop
// ARGS: interop
#include "support/host.h"
#include <ferry.h>
#include <unistd.h>

static int device, host;

static void dependences_order_every_construct(void) {
  int x = 0, seen = 0;
#pragma omp task depend(out : x) shared(x)
  usleep(2000), x = 1;
#pragma omp target enter data map(to : x) depend(inout : x) nowait
  for (int digit = 2; digit <= 4; digit++) {
#pragma omp target map(x) depend(inout : x) nowait
    x = x * 10 + digit;
  }
#pragma omp target update from(x) depend(inout : x) nowait
#pragma omp task depend(inout : x) shared(x, seen)
  seen = x, x = 5;
#pragma omp target update to(x) depend(inout : x) nowait
#pragma omp target map(x) depend(inout : x)
  x *= 2;
#pragma omp target exit data map(from : x) depend(inout : x) nowait
#pragma omp taskwait
  CHECK(seen == 1234 && x == 10 && !is_present(&x));
}

static void independent_regions_all_finish(void) {
  int results[100] = {0}, wrong = 0;
#pragma omp taskgroup
  for (int i = 0; i < 100; i++) {
    int *slot = &results[i];
#pragma omp target map(slot[0 : 1]) nowait
    *slot += i + 1;
  }
  for (int i = 0; i < 100; i++)
    wrong += results[i] != i + 1 || is_present(&results[i]);
  CHECK_EQ(wrong, 0);
}

static void routines_wait_for_depend_objects(void) {
  int in[2][2] = {0}, out[2][2] = {0}, *memory = omp_target_alloc(sizeof in, device);
  size_t shape[] = {2, 2}, column[] = {2, 1}, left[] = {0, 0}, right[] = {0, 1};
  omp_depend_t order;
#pragma omp depobj(order) depend(inout : in)
#pragma omp task depend(out : in) shared(in)
  usleep(2000), in[0][1] = 1, in[1][1] = 2;
  CHECK(!omp_target_memcpy_async(memory, in, sizeof in, 0, 0, device, host, 1, &order));
  CHECK_EQ(omp_target_memset_async(memory + 1, 1, sizeof(int), device, 1, &order), memory + 1);
#pragma omp target is_device_ptr(memory) depend(depobj : order) nowait
  memory[3] *= 10;
  CHECK(!omp_target_memcpy_rect_async(out, memory, sizeof(int), 2, column, left, right, shape,
                                      shape, host, device, 1, &order));
#pragma omp taskwait
  CHECK(out[0][0] == 0x01010101 && out[1][0] == 20 && out[0][1] == 0 && out[1][1] == 0);
  CHECK(!omp_target_memcpy_async(out, memory, sizeof(int), 0, 3 * sizeof(int), host, device, 0, 0));
#pragma omp taskwait
  CHECK_EQ(out[0][0], 20);
#pragma omp depobj(order) destroy
  omp_target_free(memory, device);
}

static void each_kind_of_task(void) {
  dependences_order_every_construct();
  independent_regions_all_finish();
  routines_wait_for_depend_objects();
}

static void tasks(void) {
  each_kind_of_task();
#pragma omp parallel num_threads(3)
#pragma omp single
  each_kind_of_task();
}

static void count_completion(omp_interop_t object, void *count) { ++*(int *)count; }

static void interop(void) {
  omp_interop_t object = omp_interop_none;
  int code, x = 0, completions = 0;
  omp_get_interop_int(object, omp_ipr_device_num, &code);
  CHECK_EQ(code, omp_irc_empty);

#pragma omp target map(x) depend(out : x) nowait
  x = 1;
#pragma omp interop init(targetsync : object) depend(inout : x)
  CHECK(object != omp_interop_none && x == 1);
  CHECK(omp_get_interop_int(object, omp_ipr_device_num, &code) == device && code == omp_irc_success);
  CHECK(omp_get_interop_str(object, omp_ipr_vendor_name, &code) && code == omp_irc_success);
  CHECK_EQ(omp_get_interop_int(object, omp_ipr_device_num, NULL), device);
  CHECK(!omp_get_interop_ptr(object, omp_ipr_device_num, &code) && code == omp_irc_type_int);
  CHECK(!omp_get_interop_int(object, omp_ipr_vendor_name, &code) && code == omp_irc_type_str);
  CHECK(!omp_get_interop_int(object, omp_ipr_first - 1, &code) && code == omp_irc_out_of_range);
  CHECK(omp_get_interop_ptr(object, omp_ipr_targetsync, &code) && code == omp_irc_success);
  CHECK(omp_get_interop_int(object, omp_ipr_fr_id, &code) && code == omp_irc_success);
  CHECK(omp_get_interop_str(object, omp_ipr_fr_name, &code) && code == omp_irc_success);
  const char *name = omp_get_interop_name(object, omp_ipr_device_num);
  const char *type = omp_get_interop_type_desc(object, omp_ipr_device_num);
  CHECK(name && strcmp(name, "device_num") == 0 && type && strcmp(type, "int") == 0);

  CHECK_EQ(ompx_interop_add_completion_callback(object, count_completion, &completions), 0);
#pragma omp target map(x) depend(out : x) nowait
  x = 2;
#pragma omp interop use(object) depend(inout : x)
  CHECK(x == 2 && completions == 1);
#pragma omp interop destroy(object)
  CHECK(object == omp_interop_none && completions == 1);

#pragma omp interop init(target : object) device(device)
  CHECK(object != omp_interop_none && !omp_get_interop_ptr(object, omp_ipr_targetsync, &code));
  CHECK(code != omp_irc_success);
#pragma omp interop destroy(object)
}

int main(int argc, char **argv) {
  device = omp_get_default_device(), host = omp_get_initial_device();
  SCENARIO(tasks);
  SCENARIO(interop);
  return 2;
}

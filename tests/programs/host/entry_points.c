// Calls that clang 22 does not make, written out as older and newer compilers make them.
// DEVICES: host amdgpu
// CLANG: 22 21
//
// RUN: legacy
// DEVICES: host amdgpu llvm
// ARGS: legacy
// STDERR-NOT: error
//
// A real kernel of that release takes its parameters otherwise on the `host` device.
// RUN: clang-23
// DEVICES: amdgpu
// ARGS: clang_23
//
// A generic kernel would otherwise get one more warp.
// RUN: exact-grid
// DEVICES: amdgpu
// ARGS: exact_grid
// ENV: LIBOMPTARGET_INFO=16
// STDERR: \[128,1,1\] threads
//
// RUN: kernel-language
// ARGS: kernel_language
//
// RUN: interop-objects
// ARGS: interop_objects
//
// RUN: device-info
// DEVICES: host amdgpu llvm
// ARGS: device_info
// STDOUT: \w
//
// RUN: unknown-version
// ARGS: unknown_version
// STATUS: failure
// STDERR: version.* 99
#include "support/entry_points.h"
#include "support/host.h"

static long sum;
static void *key;

// Its kernel takes (environment, total, step, spare), and reads neither the first nor the last. So
// it can stand for one that has the launch environment at either end, or nowhere.
static void add(long *total, long step, long spare) {
#pragma omp target map(total[0 : 1])
  *total += step, (void)spare;
}

static void find_kernel(void) {
  extern OffloadEntry __start_llvm_offload_entries[], __stop_llvm_offload_entries[];
  for (OffloadEntry *at = __start_llvm_offload_entries; at < __stop_llvm_offload_entries; at++)
    key = strstr(at->name, "_add_l") ? at->address : key;
}

static void *pointers[] = {NULL, &sum, (void *)10, NULL};
static int64_t sizes[] = {0, sizeof sum, sizeof(long), 0};
static int64_t types[] = {LITERAL | PARAMETER, TO | FROM | PARAMETER, LITERAL | PARAMETER,
                          LITERAL | PARAMETER};

#define ITEMS_FROM(i) 4 - i, pointers + i, pointers + i, sizes + i, types + i
#define ALL ITEMS_FROM(0)
#define NO_NAMES NULL, NULL
#define NO_DEPENDENCES 0, NULL, 0, NULL
#define ARGUMENTS(version, items) &(KernelArguments){version, items, .teams = {1}, .threads = {1}}
#define CHECK_ADDS(call) CHECK((sum = 1, call == 0) && sum == 11)

static void legacy_launches(void) {
  CHECK_ADDS(__tgt_target(-1, key, ALL));
  CHECK_ADDS(__tgt_target_mapper(NULL, -1, key, ALL, NO_NAMES));
  CHECK_ADDS(__tgt_target_nowait(-1, key, ALL, NO_DEPENDENCES));
  CHECK_ADDS(__tgt_target_nowait_mapper(NULL, -1, key, ALL, NO_NAMES, NO_DEPENDENCES));
  __kmpc_push_target_tripcount(-1, 1);
  CHECK_ADDS(__tgt_target_teams(-1, key, ALL, 1, 1));
  __kmpc_push_target_tripcount_mapper(NULL, -1, 1);
  CHECK_ADDS(__tgt_target_teams_mapper(NULL, -1, key, ALL, NO_NAMES, 1, 1));
  CHECK_ADDS(__tgt_target_teams_nowait(-1, key, ALL, 1, 1, NO_DEPENDENCES));
  CHECK_ADDS(__tgt_target_teams_nowait_mapper(NULL, 0, key, ALL, NO_NAMES, 1, 1, NO_DEPENDENCES));
  CHECK_ADDS(__tgt_target_kernel(NULL, -1, 1, 1, key, ARGUMENTS(2, ALL)));
  KernelArguments *current = ARGUMENTS(3, ITEMS_FROM(1));
  CHECK_ADDS(__tgt_target_kernel_nowait(NULL, -1, 1, 1, key, current, NO_DEPENDENCES));
}

#define CHECK_DATA_CALLS(suffix, ...)                                                              \
  do {                                                                                             \
    int x = 1;                                                                                     \
    void *address = &x;                                                                            \
    int64_t size = sizeof x, type = TO;                                                            \
    __tgt_target_data_begin##suffix(__VA_ARGS__);                                                  \
    CHECK_EQ(device_value(&x), 1);                                                                 \
    x = 2;                                                                                         \
    __tgt_target_data_update##suffix(__VA_ARGS__);                                                 \
    x = 3, type = FROM;                                                                            \
    __tgt_target_data_end##suffix(__VA_ARGS__);                                                    \
    CHECK(x == 2 && !is_present(&x));                                                              \
  } while (0)

// Before there was an attach bit, one item named both the pointer and its data.
static void pointer_and_object(void) {
  int data[2] = {1, 2}, seen;
  struct {
    int *data;
  } holder = {data};
  void *bases[] = {&holder, &holder.data}, *begins[] = {&holder, &data[1]};
  int64_t sizes[] = {sizeof holder, sizeof(int)};
  int64_t types[] = {0, TO | POINTER_AND_OBJECT | MEMBER_OF(0)};
  __tgt_target_data_begin(-1, 2, bases, begins, sizes, types);
  data[1] = 3;
#pragma omp target map(from : seen)
  seen = holder.data[1];
  __tgt_target_data_end(-1, 2, bases, begins, sizes, types);
  CHECK(seen == 2 && holder.data == data && !is_present(&holder) && !is_present(&data[1]));
}

static void legacy(void) {
  __tgt_rtl_init();
  __tgt_register_requires(1);
  __tgt_init_all_rtls();
  legacy_launches();
  __tgt_rtl_deinit();
#define ONE_ITEM 1, &address, &address, &size, &type
  CHECK_DATA_CALLS(, -1, ONE_ITEM);
  CHECK_DATA_CALLS(_nowait, -1, ONE_ITEM, NO_DEPENDENCES);
  CHECK_DATA_CALLS(_mapper, NULL, -1, ONE_ITEM, NO_NAMES);
  CHECK_DATA_CALLS(_nowait_mapper, NULL, -1, ONE_ITEM, NO_NAMES, NO_DEPENDENCES);
  pointer_and_object();
}

// `target update from(a[1:2:2][1:2:3])`, with offsets in bytes.
static void strides_of_clang_23(void) {
  int a[8][8] = {0}, moved = 0;
  Dimension dimensions[] = {{32, 2, 64}, {4, 2, 12}, {0, 4, 1}};
  void *base = a, *begin = dimensions;
  int64_t size = 3, type = FROM | NON_CONTIGUOUS;
#pragma omp target data map(to : a)
  {
    memset(a, 1, sizeof a);
    __tgt_target_data_update_mapper(NULL, -1, 1, &base, &begin, &size, &type, NO_NAMES);
  }
  for (int i = 0; i < 64; i++)
    moved += a[i / 8][i % 8] == 0;
  CHECK(moved == 4 && !a[1][1] && !a[1][4] && !a[3][1] && !a[3][4]);
}

static void clang_23(void) {
  CHECK_ADDS(__tgt_target_kernel(NULL, -1, 1, 1, key, ARGUMENTS(4, ALL)));
  CHECK_ADDS(__tgt_target_kernel(NULL, -1, 1, 1, key, ARGUMENTS(5, ALL)));
  strides_of_clang_23();

  void *base = &sum, *begin = &sum;
  int64_t size = 0, type = RETURN_PARAMETER | NULL_IF_ABSENT;
  __tgt_target_data_begin_mapper(NULL, -1, 1, &base, &begin, &size, &type, NO_NAMES);
  CHECK_EQ(base, NULL);
}

// rustc's offloading sends version 3 with this flag.
static void exact_grid(void) {
  KernelArguments exact = {3, ITEMS_FROM(1), .flags = 1 << 6, .teams = {1}, .threads = {128}};
  CHECK_ADDS(__tgt_target_kernel(NULL, -1, 1, 128, key, &exact));
}

// What `kernel<<<1, 1>>>(NULL, memory, 7, NULL)` becomes.
static void kernel_language(void) {
  int host = omp_get_initial_device();
  Dim3 grid, block;
  size_t shared;
  void *stream;
  __llvmPushCallConfiguration((Dim3){1, 2, 3}, (Dim3){4, 5, 6}, 7, &sum);
  __llvmPopCallConfiguration(&grid, &block, &shared, &stream);
  CHECK(grid.x == 1 && grid.z == 3 && block.x == 4 && block.y == 5 && shared == 7 && stream == &sum);

  void *memory = omp_target_alloc(sizeof sum, 0), *values[] = {NULL, memory, (void *)7, NULL};
  PackedArguments packed = {sizeof values, values,
                            (void *[]){&values[0], &values[1], &values[2], &values[3]}};
  omp_target_memset(memory, 0, sizeof sum, 0);
  CHECK(!llvmLaunchKernel(key, (Dim3){1, 0, 0}, (Dim3){1, 0, 0}, &packed, 0, NULL));
  omp_target_memcpy(&sum, memory, sizeof sum, 0, 0, host, 0);
  CHECK_EQ(sum, 7);
}

static void interop_objects(void) {
  enum { TARGETSYNC = 1 };
  InteropContext context = {.thread = __kmpc_global_thread_num(NULL)};
  void *object = __tgt_interop_get(NULL, TARGETSYNC, -1, 0, NULL, &context, NULL);
  int code;
  CHECK(object && omp_get_interop_int(object, omp_ipr_device_num, &code) == 0 && code == 0);
  CHECK_EQ(__tgt_interop_use60(NULL, object, &context, NULL), 0);
  __tgt_target_sync(NULL, context.thread, NULL, NULL);
  CHECK_EQ(__tgt_interop_release(NULL, object, &context, NULL), 0);
  CHECK(__tgt_interop_use60(NULL, omp_interop_none, &context, NULL) != 0);
}

static void device_info(void) { CHECK(__tgt_print_device_info(0)); }

static void unknown_version(void) {
  __tgt_target_kernel(NULL, -1, 1, 1, key, ARGUMENTS(99, ALL));
}

int main(int argc, char **argv) {
  add(&sum, 0, 0);
  find_kernel();
  SCENARIO(legacy);
  SCENARIO(clang_23);
  SCENARIO(exact_grid);
  SCENARIO(kernel_language);
  SCENARIO(interop_objects);
  SCENARIO(device_info);
  SCENARIO(unknown_version);
  return 2;
}

// An OMPT tool. The words in the variable TOOL choose what it does:
//   plain, emi  the form of the callbacks
//   log         print each callback that LLVM 22 sends, without addresses
//   more        also take `target_map` and `device_unload`
//   trace       trace the devices
// Without `log` it checks what it is told, and prints counts at the end.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <omp-tools.h>
#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

enum { MAX_IDS = 1 << 16, RECORDS_PER_BUFFER = 7, MAX_DEVICES = 16 };

static int logs, traces;
static double started_at;
static atomic_int regions, open_regions, kernels, operations[7], mapped_items, modules;
static atomic_int traced_regions, traced_kernels, traced_operations[7], lent_buffers;
static atomic_ulong next_id = 1;
static atomic_char is_open[MAX_IDS];
static ompt_id_t region_of_operation[MAX_IDS];
static void *blocks[MAX_IDS];

static ompt_device_t *handles[MAX_DEVICES];
static ompt_get_record_ompt_t get_record;
static ompt_get_record_type_t get_record_type;
static ompt_advance_buffer_cursor_t advance;
static ompt_translate_time_t translate_time;
static ompt_get_device_time_t get_device_time;
static ompt_pause_trace_t pause_trace;
static ompt_flush_trace_t flush_trace;
static ompt_stop_trace_t stop_trace;

#define LOG(...) (logs ? (void)printf(__VA_ARGS__) : (void)0)
#define LOOK_UP(name) ((name##_t)lookup(#name))

static int wants(const char *word) { return strstr(getenv("TOOL"), word) != NULL; }

static int is_in_program(const void *address) {
  Dl_info own, found;
  return dladdr((void *)wants, &own) && dladdr(address, &found) && own.dli_fbase == found.dli_fbase;
}

// The two runtimes have different numbers of devices, and so different numbers for the host.
static const char *side(int device) {
  return device == -1 ? "none" : device == omp_get_initial_device() ? "host" : "device";
}

static void on_region(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                      ompt_data_t *task, ompt_id_t id, const void *caller) {
  LOG("target %d endpoint %d device %d task %d in program %d\n", kind, endpoint, device,
      task != NULL, is_in_program(caller));
  if (logs)
    return;
  int begins = endpoint == ompt_scope_begin;
  CHECK(id != 0 && id < MAX_IDS && is_in_program(caller));
  CHECK_EQ(atomic_exchange(&is_open[id], begins), !begins);
  regions += begins;
  open_regions += begins ? 1 : -1;
}

static void note_operation(ompt_id_t region, ompt_id_t id) {
  CHECK(logs || (id != 0 && id < MAX_IDS && (region == 0 || is_open[region])));
  region_of_operation[id] = region;
}

static void on_data(ompt_id_t region, ompt_id_t id, ompt_target_data_op_t kind, void *source,
                    int source_device, void *destination, int destination_device, size_t bytes,
                    const void *caller) {
  LOG("  data %d from %s %d to %s %d bytes %zu in program %d\n", kind, side(source_device),
      source != NULL, side(destination_device), destination != NULL, bytes, is_in_program(caller));
  CHECK(logs || is_in_program(caller));
  note_operation(region, id);
  operations[kind]++;
}

static void on_submit(ompt_id_t region, ompt_id_t id, unsigned teams) {
  LOG("  submit %u teams\n", teams);
  note_operation(region, id);
  kernels++;
}

static void on_map(ompt_id_t region, unsigned count, void **host, void **device, size_t *bytes,
                   unsigned *flags, const void *caller) {
  CHECK(logs || is_open[region]);
  for (unsigned i = 0; i < count; i++) {
    LOG("  map %zu bytes flags %#x\n", bytes[i], flags[i]);
    CHECK(host[i] && device[i] && device[i] != host[i] && is_in_program(caller));
  }
  mapped_items += count;
}

static void on_region_emi(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                          ompt_data_t *task, ompt_data_t *target_task, ompt_data_t *region,
                          const void *caller) {
  LOG("with target task %d, data %lu: ", target_task != NULL, region->value);
  if (endpoint == ompt_scope_begin)
    region->value = next_id++;
  on_region(kind, endpoint, device, task, region->value, caller);
}

static void on_data_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *target_task,
                        ompt_data_t *region, ompt_id_t *id, ompt_target_data_op_t kind,
                        void *source, int source_device, void *destination, int destination_device,
                        size_t bytes, const void *caller) {
  if (endpoint == ompt_scope_begin) {
    *id = next_id++;
    on_data(region->value, *id, kind, source, source_device, destination, destination_device, bytes,
            caller);
    return;
  }
  LOG("  end of %lu in %lu, destination %d\n", *id, region->value, destination != NULL);
  if (logs && kind == ompt_target_data_alloc)
    blocks[*id] = destination;
  for (ompt_id_t made = *id; logs && kind == ompt_target_data_delete && made > 0; made--)
    if (blocks[made] == source) {
      LOG("  that freed %lu\n", made);
      break;
    }
  CHECK_EQ(region_of_operation[*id], region->value);
}

static void on_submit_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *region, ompt_id_t *id,
                          unsigned teams) {
  if (endpoint == ompt_scope_begin)
    on_submit(region->value, *id = next_id++, teams);
  else
    LOG("  end of %lu in %lu\n", *id, region->value);
}

static void on_map_emi(ompt_data_t *region, unsigned count, void **host, void **device,
                       size_t *bytes, unsigned *flags, const void *caller) {
  on_map(region->value, count, host, device, bytes, flags, caller);
}

static void check_times(int device, ompt_device_time_t start, ompt_device_time_t end) {
  const double slack = 0.01;
  CHECK(start <= end && translate_time(handles[device], start) > started_at - slack);
  CHECK(translate_time(handles[device], end) < omp_get_wtime() + slack);
}

static void check_record(int device, const ompt_record_ompt_t *record) {
  const ompt_record_target_kernel_t *kernel = &record->record.target_kernel;
  const ompt_record_target_data_op_t *data = &record->record.target_data_op;
  CHECK(record->thread_id != 0);
  if (record->type == ompt_callback_target) {
    CHECK(record->record.target.target_id == record->target_id && record->target_id != 0);
    CHECK(record->record.target.device_num == device);
    traced_regions += record->record.target.endpoint == ompt_scope_end;
  } else if (record->type == ompt_callback_target_submit) {
    check_times(device, record->time, kernel->end_time);
    CHECK_EQ(region_of_operation[kernel->host_op_id], record->target_id);
    CHECK(kernel->granted_num_teams >= 1);
    traced_kernels++;
  } else {
    CHECK_EQ(record->type, ompt_callback_target_data_op);
    check_times(device, record->time, data->end_time);
    CHECK_EQ(region_of_operation[data->host_op_id], record->target_id);
    CHECK(is_in_program(data->codeptr_ra));
    CHECK(data->optype != ompt_target_data_alloc || (data->dest_addr && data->bytes));
    traced_operations[data->optype]++;
  }
}

static void lend_buffer(int device, ompt_buffer_t **buffer, size_t *bytes) {
  *bytes = RECORDS_PER_BUFFER * sizeof(ompt_record_ompt_t) + 50;
  *buffer = malloc(*bytes);
  lent_buffers++;
}

static void take_buffer(int device, ompt_buffer_t *buffer, size_t bytes, ompt_buffer_cursor_t at,
                        int owned) {
  for (int more = bytes > 0; more; more = advance(handles[device], buffer, bytes, at, &at)) {
    CHECK_EQ(get_record_type(buffer, at), ompt_record_ompt);
    check_record(device, get_record(buffer, at));
  }
  CHECK(flush_trace(handles[device]));
  if (owned)
    free(buffer), lent_buffers--;
}

static void on_initialize(int device, const char *type, ompt_device_t *handle,
                          ompt_function_lookup_t lookup, const char *documentation) {
  if (device == 0)
    LOG("initialize %s\n", type);
  if (!traces)
    return;
  handles[device] = handle;
  get_record = LOOK_UP(ompt_get_record_ompt);
  get_record_type = LOOK_UP(ompt_get_record_type);
  advance = LOOK_UP(ompt_advance_buffer_cursor);
  translate_time = LOOK_UP(ompt_translate_time);
  get_device_time = LOOK_UP(ompt_get_device_time);
  pause_trace = LOOK_UP(ompt_pause_trace);
  flush_trace = LOOK_UP(ompt_flush_trace);
  stop_trace = LOOK_UP(ompt_stop_trace);
  started_at = omp_get_wtime();
  check_times(device, get_device_time(handle), get_device_time(handle) + 1000000);
  CHECK(LOOK_UP(ompt_get_device_num_procs)(handle) > 0 && !lookup("ompt_no_such_function"));
  ompt_set_trace_ompt_t select = LOOK_UP(ompt_set_trace_ompt);
  CHECK_EQ(select(handle, 1, ompt_callback_thread_begin), ompt_set_never);
  CHECK_EQ(select(handle, 1, ompt_callback_target_submit), ompt_set_always);
  CHECK_EQ(select(handle, 1, 0), ompt_set_sometimes);
  CHECK(!LOOK_UP(ompt_start_trace)(NULL, lend_buffer, take_buffer));
  CHECK(LOOK_UP(ompt_start_trace)(handle, lend_buffer, take_buffer));
}

// For the program: 0 resumes the trace of device 0, 1 pauses it, and 2 stops it. Each also flushes
// it, and returns how many kernels have been delivered.
int tool_steer(int how) {
  CHECK(how == 2 ? stop_trace(handles[0]) : pause_trace(handles[0], how) && flush_trace(handles[0]));
  return traced_kernels;
}

static void on_finalize(int device) {
  if (device == 0)
    LOG("finalize\n");
}

static void on_load(int device, const char *file, int64_t offset, void *in_file, size_t bytes,
                    void *host, void *on_device, uint64_t module) {
  LOG("load on %d, module %lu, %.3s\n", device, module, (const char *)host + 1);
  CHECK(bytes > 0);
  modules++;
}

static void on_unload(int device, uint64_t module) {
  LOG("unload on %d, module %lu\n", device, module);
  modules--;
}

static int initialize(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  ompt_set_callback_t set = LOOK_UP(ompt_set_callback);
#define SET(event, function) set(ompt_callback_##event, (ompt_callback_t)function)
  logs = wants("log"), traces = wants("trace");
  SET(device_initialize, on_initialize);
  SET(device_finalize, on_finalize);
  SET(device_load, on_load);
  // The other form is to win where both are registered.
  SET(target, on_region);
  SET(target_data_op, on_data);
  SET(target_submit, on_submit);
  if (wants("emi")) {
    SET(target_emi, on_region_emi);
    SET(target_data_op_emi, on_data_emi);
    SET(target_submit_emi, on_submit_emi);
  }
  if (wants("more")) {
    SET(device_unload, on_unload);
    wants("emi") ? SET(target_map_emi, on_map_emi) : SET(target_map, on_map);
  }
  return 1;
}

static void print_counts(const char *source, int regions, int kernels, atomic_int *operations) {
  printf("%s: %d regions, %d kernels, %d allocations, %d to, %d from, %d frees\n", source, regions,
         kernels, operations[1], operations[2], operations[3], operations[4]);
}

static void finalize(ompt_data_t *data) {
  LOG("tool ends\n");
  if (logs)
    return;
  print_counts("callbacks", regions, kernels, operations);
  print_counts("records", traced_regions, traced_kernels, traced_operations);
  printf("%d items mapped; left open: %d regions, %d modules, %d buffers\n", mapped_items,
         open_regions, modules, lent_buffers);
}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t result = {initialize, finalize, {0}};
  return getenv("TOOL") ? &result : NULL;
}

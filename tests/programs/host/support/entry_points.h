// The entry points that only compilers call, and their structures.
#include <stddef.h>
#include <stdint.h>

enum {
  TO = 0x1,
  FROM = 0x2,
  POINTER_AND_OBJECT = 0x10,
  PARAMETER = 0x20,
  RETURN_PARAMETER = 0x40,
  LITERAL = 0x100,
  NULL_IF_ABSENT = 0x8000,
};
#define NON_CONTIGUOUS (1L << 44)
#define MEMBER_OF(index) ((index + 1L) << 48)

typedef struct {
  uint64_t reserved;
  uint16_t version, kind;
  uint32_t flags;
  void *address;
  const char *name;
  uint64_t size, data;
  void *auxiliary;
} OffloadEntry;

typedef struct {
  uint32_t version, count;
  void **bases, **begins;
  int64_t *sizes, *types;
  void **names, **mappers;
  uint64_t trip_count, flags;
  uint32_t teams[3], threads[3], dynamic_shared_bytes;
} KernelArguments;

typedef struct {
  uint64_t offset, count, stride;
} Dimension;

typedef struct {
  unsigned x, y, z;
} Dim3;

typedef struct {
  size_t bytes;
  void *data, **pointers;
} PackedArguments;

typedef struct {
  uint32_t version, flags;
  int32_t thread;
} InteropContext;

#define ITEMS int32_t, void **, void **, int64_t *, int64_t *
#define NAMED_ITEMS ITEMS, void **, void **
#define DEPENDENCES int32_t, void *, int32_t, void *
#define DATA_CALLS(what)                                                                           \
  void __tgt_target_data_##what(int64_t, ITEMS);                                                   \
  void __tgt_target_data_##what##_nowait(int64_t, ITEMS, DEPENDENCES);                             \
  void __tgt_target_data_##what##_mapper(void *, int64_t, NAMED_ITEMS);                            \
  void __tgt_target_data_##what##_nowait_mapper(void *, int64_t, NAMED_ITEMS, DEPENDENCES);
DATA_CALLS(begin)
DATA_CALLS(update)
DATA_CALLS(end)

int __tgt_target(int64_t, void *, ITEMS);
int __tgt_target_nowait(int64_t, void *, ITEMS, DEPENDENCES);
int __tgt_target_mapper(void *, int64_t, void *, NAMED_ITEMS);
int __tgt_target_nowait_mapper(void *, int64_t, void *, NAMED_ITEMS, DEPENDENCES);
int __tgt_target_teams(int64_t, void *, ITEMS, int32_t, int32_t);
int __tgt_target_teams_nowait(int64_t, void *, ITEMS, int32_t, int32_t, DEPENDENCES);
int __tgt_target_teams_mapper(void *, int64_t, void *, NAMED_ITEMS, int32_t, int32_t);
int __tgt_target_teams_nowait_mapper(void *, int64_t, void *, NAMED_ITEMS, int32_t, int32_t,
                                     DEPENDENCES);
int __tgt_target_kernel(void *, int64_t, int32_t, int32_t, void *, KernelArguments *);
int __tgt_target_kernel_nowait(void *, int64_t, int32_t, int32_t, void *, KernelArguments *,
                               DEPENDENCES);
void __kmpc_push_target_tripcount(int64_t, uint64_t);
void __kmpc_push_target_tripcount_mapper(void *, int64_t, uint64_t);
int32_t __kmpc_global_thread_num(void *);

void __tgt_rtl_init(void), __tgt_rtl_deinit(void), __tgt_init_all_rtls(void);
void __tgt_register_requires(int64_t);
int __tgt_print_device_info(int64_t);
void __tgt_target_sync(void *, int32_t, void *, void *);
void *__tgt_interop_get(void *, int32_t, int64_t, int32_t, void *, InteropContext *, void *);
int __tgt_interop_use60(void *, void *, InteropContext *, void *);
int __tgt_interop_release(void *, void *, InteropContext *, void *);

unsigned __llvmPushCallConfiguration(Dim3, Dim3, size_t, void *);
unsigned __llvmPopCallConfiguration(Dim3 *, Dim3 *, size_t *, void **);
unsigned llvmLaunchKernel(const void *, Dim3, Dim3, PackedArguments *, size_t, void *);

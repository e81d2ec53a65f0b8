/* Routines of Ferry's host runtime that <omp.h> does not declare. LLVM's runtime has them under the
 * same names, so a program that uses them still runs there. Call them from host code. */
#ifndef FERRY_H
#define FERRY_H

#include <omp.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The bits of LIBOMPTARGET_INFO. */
enum {
  FERRY_INFO_ARGUMENTS = 0x1,
  FERRY_INFO_PRESENT = 0x2,
  FERRY_INFO_TABLE = 0x4,
  FERRY_INFO_CHANGES = 0x8,
  FERRY_INFO_KERNELS = 0x10,
  FERRY_INFO_TRANSFERS = 0x20,
  FERRY_INFO_UNMAPPED = 0x40
};

/* Replaces LIBOMPTARGET_INFO for the whole process, so that one phase can be logged alone. */
void __tgt_set_info_flag(uint32_t bits);

/* Describes a device on stdout. Returns 0 if there is no such device. */
int __tgt_print_device_info(int64_t device);

/* Memory on a device, as from omp_target_alloc. Each allocator returns null on failure. */
void *llvm_omp_target_alloc_device(size_t bytes, int device);
void llvm_omp_target_free_device(void *memory, int device);

/* Pinned host memory, which kernels reach at the same address. */
void *llvm_omp_target_alloc_host(size_t bytes, int device);
void llvm_omp_target_free_host(void *memory, int device);

/* Memory that moves to whichever side uses it. */
void *llvm_omp_target_alloc_shared(size_t bytes, int device);
void llvm_omp_target_free_shared(void *memory, int device);

/* Pins host memory, and returns the address at which the device reaches it, or null. */
void *llvm_omp_target_lock_mem(void *memory, size_t bytes, int device);
void llvm_omp_target_unlock_mem(void *memory, int device);

/* Calls `callback` once, when the work queued on `object` is next waited for. Returns 0 on success. */
int ompx_interop_add_completion_callback(omp_interop_t object,
                                         void (*callback)(omp_interop_t object, void *data),
                                         void *data);

#ifdef __cplusplus
}
#endif

#endif

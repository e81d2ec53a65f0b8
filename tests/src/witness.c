// Linked into every test program with --wrap=__tgt_target_kernel. It notes in the file named by
// FERRY_TEST_WITNESS that a launch was [t]ried, [r]an on a device, or [f]ell back to the host.
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

// A program has only those of its own languages.
__attribute__((weak)) int __real___tgt_target_kernel(void *where, int64_t device, int32_t teams,
                                                     int32_t threads, void *key, void *arguments);

static void note(char event) {
  static atomic_bool noted[128];
  const char *path = noted[(int)event] ? NULL : getenv("FERRY_TEST_WITNESS");
  if (!path)
    return;
  int file = open(path, O_WRONLY | O_APPEND | O_CREAT, 0600);
  noted[(int)event] = write(file, &event, 1) == 1;
  close(file);
}

__attribute__((visibility("hidden"))) int
__wrap___tgt_target_kernel(void *where, int64_t device, int32_t teams, int32_t threads, void *key,
                           void *arguments) {
  note('t');
  int refused = __real___tgt_target_kernel(where, device, teams, threads, key, arguments);
  note(refused ? 'f' : 'r');
  return refused;
}

typedef struct {
  unsigned x, y, z;
} Extents;

#define WRAP(name)                                                                                 \
  __attribute__((weak)) int __real_##name(void *, Extents, Extents, void **, size_t, void *);      \
  __attribute__((visibility("hidden"))) int __wrap_##name(                                         \
      void *key, Extents grid, Extents block, void **arguments, size_t shared, void *stream) {     \
    note('t');                                                                                     \
    int status = __real_##name(key, grid, block, arguments, shared, stream);                       \
    if (status == 0)                                                                               \
      note('r');                                                                                   \
    return status;                                                                                 \
  }

WRAP(cudaLaunchKernel)
WRAP(hipLaunchKernel)

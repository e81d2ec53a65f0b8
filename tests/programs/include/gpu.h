// For test programs that are built both as CUDA and as HIP. `gpu(Malloc)` is `cudaMalloc` or `hipMalloc`.
#pragma once

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define gpu(name) hip##name
#define EITHER(cuda, hip) hip
#else
#define gpu(name) cuda##name
#define EITHER(cuda, hip) cuda
#endif

#include "check.h"

// Checks the status of a call, which is then no longer the last error.
#define RETURNS(status, ...) (CHECK_EQ((__VA_ARGS__), gpu(status)), (void)gpu(GetLastError)())
#define OK(...) CHECK_EQ((__VA_ARGS__), gpu(Success))
#define SCENARIO(name)                                                                             \
  if (run_is(argc, argv, #name))                                                                   \
  return name(), check_status()

// Elements that host and device share, and that start as zero.
template <class T> struct Managed {
  T *data;
  explicit Managed(size_t count = 1) {
    OK(gpu(MallocManaged)(&data, count * sizeof(T)));
    memset((void *)data, 0, count * sizeof(T));
  }
  ~Managed() { OK(gpu(Free)(data)); }
  operator T *() const { return data; }
};

static inline void finish() {
  OK(gpu(GetLastError)());
  OK(gpu(DeviceSynchronize)());
}

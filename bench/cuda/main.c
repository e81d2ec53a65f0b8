// Times kernels.cu as ../kernels.c times its own: each launch is waited for, and dot's result is
// fetched each time. It uses the driver's API, so that it needs no toolkit where it runs.
#define _POSIX_C_SOURCE 200809L
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { THREADS = 256, LAUNCHES = 20 };

static alignas(8) const char ptx[] = {
#embed "kernels.ptx" suffix(, 0)
};

static void require(bool condition, const char *what) {
  if (!condition) {
    fprintf(stderr, "%s failed\n", what);
    exit(1);
  }
}

static void *find(const char *function) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  require(driver, "loading the NVIDIA driver");
  void *address = dlsym(driver, function);
  require(address, function);
  return address;
}

// The extra level lets cuda.h turn the name into that of its current version.
#define CALL(function, ...) CALL_EXACTLY(function, __VA_ARGS__)
#define CALL_EXACTLY(function, ...)                                                                \
  do {                                                                                             \
    static typeof(function) *address;                                                              \
    if (!address)                                                                                  \
      address = find(#function);                                                                   \
    require(address(__VA_ARGS__) == CUDA_SUCCESS, #function);                                      \
  } while (0)

static CUmodule module;
static CUstream stream;
static int processors;
static double *host;
static struct {
  long n;
  CUdeviceptr a, b, c;
} arguments;

static void launch(CUfunction kernel, unsigned blocks) {
  size_t bytes = sizeof arguments;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                   CU_LAUNCH_PARAM_END};
  CALL(cuLaunchKernel, kernel, blocks, 1, 1, THREADS, 1, 1, 0, stream, nullptr, extra);
}

static double fetch_sum(long count) {
  CALL(cuMemcpyDtoHAsync, host, arguments.a, count * sizeof *host, stream);
  CALL(cuStreamSynchronize, stream);
  double sum = 0;
  for (long i = 0; i < count; i++)
    sum += host[i];
  return sum;
}

static void triad(CUfunction kernel) {
  launch(kernel, (arguments.n + THREADS - 1) / THREADS);
  CALL(cuStreamSynchronize, stream);
}

static void dot(CUfunction kernel) {
  CALL(cuMemsetD8Async, arguments.a, 0, sizeof(double), stream);
  launch(kernel, processors * 8);
  fetch_sum(1);
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static void measure(const char *name, void (*run)(CUfunction), long results, double want) {
  CUfunction kernel;
  CALL(cuModuleGetFunction, &kernel, module, name);
  run(kernel);
  double start = microseconds();
  for (int i = 0; i < LAUNCHES; i++)
    run(kernel);
  double each = (microseconds() - start) / LAUNCHES;
  require(fetch_sum(results) == want, name);
  printf("%s\t%.1f\n", name, each);
}

// An array of `even` and `odd` in turn.
static CUdeviceptr upload(double even, double odd) {
  CUdeviceptr array;
  for (long i = 0; i < arguments.n; i++)
    host[i] = i % 2 ? odd : even;
  CALL(cuMemAlloc, &array, arguments.n * sizeof *host);
  CALL(cuMemcpyHtoDAsync, array, host, arguments.n * sizeof *host, stream);
  CALL(cuStreamSynchronize, stream);
  return array;
}

int main(int argc, char **argv) {
  long n = arguments.n = 1l << (argc > 1 ? atoi(argv[1]) : 22);
  require(host = malloc(n * sizeof *host), "malloc");
  CUdevice device;
  CUcontext context;
  CALL(cuInit, 0);
  CALL(cuDeviceGet, &device, 0);
  CALL(cuDeviceGetAttribute, &processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  CALL(cuDevicePrimaryCtxRetain, &context, device);
  CALL(cuCtxSetCurrent, context);
  CALL(cuModuleLoadDataEx, &module, ptx, 0, nullptr, nullptr);
  CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  arguments.a = upload(0, 0), arguments.b = upload(0, 1), arguments.c = upload(2, 2);
  measure("triad", triad, n, 6.5 * n);
  measure("dot", dot, 1, n);
}

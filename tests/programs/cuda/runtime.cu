// Every call of the runtime interface, with the status that its vendor documents for each mistake.
// RUN: devices
// ARGS: devices
// RUN: peers
// ARGS: peers
// ENV: FERRY_VGPU_DEVICES=2
// RUN: allocation
// ARGS: allocation
// RUN: copies
// ARGS: copies
// RUN: symbols
// ARGS: symbols
// RUN: streams
// ARGS: streams
// RUN: launches
// ARGS: launches
// RUN: variants
// ARGS: variants
// RUN: assertion
// ARGS: assertion
// STDERR: (?i)assertion.*value == 1
// HARDWARE: no
// RUN: fault
// ARGS: fault
// STDERR: ferry: error: kernel store\(int\*, int\) wrote to invalid memory .* in block 0
// HARDWARE: no
#include <assert.h>
#include <stdint.h>
#include <string.h>

#include <thread>

#include "gpu.h"
#ifndef __HIP__
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <nvml.h>
#endif

__global__ void store(int *to, int value) { to[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void add(int *to, int value) { to[threadIdx.x] += value; }

static int fetch(const int *from) {
  int value = -1;
  OK(gpu(Memcpy)(&value, from, sizeof value, gpu(MemcpyDeviceToHost)));
  return value;
}

__global__ void describe(int *facts) {
  facts[0] = warpSize;
#ifdef __CUDA_ARCH__
  facts[1] = __CUDA_ARCH__ / 100;
#endif
}

static void devices() {
  size_t bytes, total;
#ifndef __HIP__
  OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
#endif
  OK(gpu(DeviceGetLimit)(&bytes, gpu(LimitMallocHeapSize)));
  CHECK(EITHER(bytes == 32 << 20, bytes >= 8 << 20));
  RETURNS(ErrorUnsupportedLimit, gpu(DeviceGetLimit)(&bytes, (EITHER(cudaLimit, hipLimit_t))77));

  int count, device, value, version;
  OK(gpu(GetDeviceCount)(&count));
  OK(gpu(SetDevice)(0));
  OK(gpu(GetDevice)(&device));
  CHECK(count >= 1 && device == 0);
  RETURNS(ErrorInvalidDevice, gpu(SetDevice)(count));
  RETURNS(ErrorInvalidValue, gpu(GetDeviceCount)(nullptr));
  OK(gpu(RuntimeGetVersion)(&version));
  CHECK(version >= 12000);
  OK(gpu(DriverGetVersion)(&version));
  CHECK(version >= 12000);

#ifndef __HIP__
  CUcontext context, same;
  CHECK(!cuStreamGetCtx(0, &context) && !cuCtxGetCurrent(&same) && context == same);
  CHECK(!cuCtxPushCurrent(context) && !cuCtxGetDevice(&device) && device == 0);
  CHECK(!cuCtxPopCurrent(&same) && context == same);
  CHECK(cuCtxPushCurrent(nullptr) != CUDA_SUCCESS);

  char bus[16];
  nvmlDevice_t card;
  unsigned megahertz = 0;
  OK(cudaDeviceGetAttribute(&value, cudaDevAttrPciBusId, 0));
  OK(cudaDeviceGetAttribute(&device, cudaDevAttrPciDomainId, 0));
  snprintf(bus, sizeof bus, "%04x:%02x:00.0", device, value);
  CHECK(!nvmlInit() && !nvmlDeviceGetHandleByPciBusId(bus, &card));
  CHECK(!nvmlDeviceGetClockInfo(card, NVML_CLOCK_SM, &megahertz) && megahertz > 0);
  CHECK(!strcmp(nvmlErrorString(nvmlDeviceGetHandleByPciBusId("none", &card)), "Invalid Argument"));
  CHECK(!nvmlShutdown());
  (void)cudaGetLastError();
#endif

  EITHER(cudaDeviceProp, hipDeviceProp_t) properties;
  RETURNS(ErrorInvalidDevice, gpu(GetDeviceProperties)(&properties, count));
  OK(gpu(GetDeviceProperties)(&properties, 0));
#define SAME(field, cuda, hip)                                                                     \
  OK(gpu(DeviceGetAttribute)(&value, EITHER(cudaDevAttr##cuda, hipDeviceAttribute##hip), 0));     \
  CHECK(value > 0 && (size_t)value == (size_t)properties.field)
  SAME(warpSize, WarpSize, WarpSize);
  SAME(maxThreadsPerBlock, MaxThreadsPerBlock, MaxThreadsPerBlock);
  SAME(maxThreadsDim[2], MaxBlockDimZ, MaxBlockDimZ);
  SAME(maxGridSize[1], MaxGridDimY, MaxGridDimY);
  SAME(sharedMemPerBlock, MaxSharedMemoryPerBlock, MaxSharedMemoryPerBlock);
  SAME(multiProcessorCount, MultiProcessorCount, MultiprocessorCount);
  SAME(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor);
  SAME(major, ComputeCapabilityMajor, ComputeCapabilityMajor);
  SAME(totalConstMem, TotalConstantMemory, TotalConstantMemory);
  SAME(regsPerBlock, MaxRegistersPerBlock, MaxRegistersPerBlock);
  SAME(cooperativeLaunch, CooperativeLaunch, CooperativeLaunch);
  SAME(managedMemory, ManagedMemory, ManagedMemory);
  SAME(canMapHostMemory, CanMapHostMemory, CanMapHostMemory);
  {
    Managed<int> facts(2);
    describe<<<1, 1>>>(facts);
    finish();
    CHECK(properties.name[0] && facts[0] == properties.warpSize);
  // Ferry compiles for the card that it finds, even if that is older than the one in the flags.
  CHECK(facts[1] <= properties.major || !strstr(properties.name, "irtual"));
  }
  OK(gpu(MemGetInfo)(&bytes, &total));
  CHECK(bytes <= total && total == properties.totalGlobalMem);

  unsigned flags;
  OK(gpu(SetDeviceFlags)(gpu(DeviceScheduleYield)));
  OK(gpu(GetDeviceFlags)(&flags));
  CHECK(flags & gpu(DeviceScheduleYield));
  EITHER(cudaFuncCache, hipFuncCache_t) cache;
  OK(gpu(DeviceSetCacheConfig)(gpu(FuncCachePreferL1)));
  OK(gpu(DeviceGetCacheConfig)(&cache));
  CHECK_EQ(cache, gpu(FuncCachePreferL1));

  // The last error belongs to one thread, and stays until it is taken.
  CHECK_EQ(gpu(SetDevice)(-1), gpu(ErrorInvalidDevice));
  std::thread([] { OK(gpu(GetLastError)()); }).join();
  OK(gpu(SetDevice)(0));
  CHECK_EQ(gpu(PeekAtLastError)(), gpu(ErrorInvalidDevice));
  CHECK_EQ(gpu(GetLastError)(), gpu(ErrorInvalidDevice));
  OK(gpu(GetLastError)());
  CHECK(!strcmp(gpu(GetErrorName)(gpu(ErrorInvalidValue)) + EITHER(4, 3), "ErrorInvalidValue"));
  CHECK(!strcmp(gpu(GetErrorString)(gpu(ErrorInvalidValue)), "invalid argument"));
}

static void peers() {
  int *memory[2], can;
  for (int device = 0; device < 2; device++) {
    OK(gpu(SetDevice)(device));
    OK(gpu(Malloc)(&memory[device], sizeof(int)));
    store<<<1, 1>>>(memory[device], device + 5);
  }
  OK(gpu(MemcpyPeer)(memory[0], 0, memory[1], 1, sizeof(int)));
  CHECK_EQ(fetch(memory[0]), 6);
  RETURNS(ErrorInvalidDevice, gpu(MemcpyPeer)(memory[0], 2, memory[1], 1, sizeof(int)));
  OK(gpu(DeviceCanAccessPeer)(&can, 1, 0));
  CHECK(can);
  RETURNS(ErrorPeerAccessNotEnabled, gpu(DeviceDisablePeerAccess)(0));
  OK(gpu(DeviceEnablePeerAccess)(0, 0));
  RETURNS(ErrorPeerAccessAlreadyEnabled, gpu(DeviceEnablePeerAccess)(0, 0));
  RETURNS(ErrorInvalidDevice, gpu(DeviceEnablePeerAccess)(1, 0));
  add<<<1, 1>>>(memory[0], 1);
  CHECK_EQ(fetch(memory[0]), 7);
  OK(gpu(DeviceDisablePeerAccess)(0));
  OK(gpu(Free)(memory[0]));
  OK(gpu(Free)(memory[1]));
}

static void allocation() {
  int *device, *pinned, *alias, *managed, *none;
  OK(gpu(Malloc)(&none, 0));
  CHECK(!none);
  OK(gpu(Free)(nullptr));
  RETURNS(ErrorMemoryAllocation, gpu(Malloc)(&none, (size_t)1 << 50));
  RETURNS(ErrorInvalidValue, gpu(Malloc)((void **)nullptr, 4));
  int *many[300];
  for (int *&it : many) {
    OK(gpu(Malloc)(&it, 4));
    CHECK_EQ((uintptr_t)it % 256, 0);
  }
  for (int *it : many)
    OK(gpu(Free)(it));

  unsigned flags;
  OK(gpu(Malloc)(&device, 64));
  OK(EITHER(cudaHostAlloc, hipHostMalloc)((void **)&pinned, 64, EITHER(cudaHostAllocMapped, hipHostMallocMapped)));
  OK(gpu(HostGetFlags)(&flags, pinned));
  CHECK(flags & 2);
  OK(gpu(HostGetDevicePointer)((void **)&alias, pinned, 0));
  RETURNS(ErrorInvalidValue, gpu(HostGetDevicePointer)((void **)&none, &flags, 0));
  OK(gpu(MallocManaged)(&managed, 64));
  RETURNS(ErrorInvalidValue, gpu(MallocManaged)(&none, 64, 8));
  OK(gpu(MemAdvise)(managed, 64, gpu(MemAdviseSetPreferredLocation), 0));
  OK(gpu(MemPrefetchAsync)(managed, 64, 0, 0));
  RETURNS(ErrorInvalidValue, gpu(MemPrefetchAsync)(device, 64, 0, 0));
  store<<<1, 16>>>(alias, 1);
  store<<<1, 16>>>(managed, 2);
  finish();
  CHECK(pinned[15] == 1 && managed[15] == 2);

  EITHER(cudaPointerAttributes, hipPointerAttribute_t) about;
  OK(gpu(PointerGetAttributes)(&about, device + 1));
  CHECK(about.EITHER(type, memoryType) == gpu(MemoryTypeDevice) && about.devicePointer == device + 1);
  OK(gpu(PointerGetAttributes)(&about, pinned));
  CHECK(about.EITHER(type, memoryType) == gpu(MemoryTypeHost) && about.hostPointer == pinned);
  OK(gpu(PointerGetAttributes)(&about, managed));
  CHECK(EITHER(about.type == cudaMemoryTypeManaged, about.isManaged));
  CHECK_EQ(gpu(PointerGetAttributes)(&about, &flags), EITHER(cudaSuccess, hipErrorInvalidValue));
  CHECK(EITHER(about.type == cudaMemoryTypeUnregistered, hipGetLastError()));

  RETURNS(ErrorInvalidValue, gpu(Free)(device + 1));
  RETURNS(ErrorInvalidValue, EITHER(cudaFreeHost, hipHostFree)(device));
  OK(gpu(Free)(device));
  RETURNS(ErrorInvalidValue, gpu(Free)(device));
  OK(EITHER(cudaFreeHost, hipHostFree)(pinned));
  OK(gpu(Free)(managed));

  int *own = (int *)aligned_alloc(4096, 4096);
  RETURNS(ErrorHostMemoryNotRegistered, gpu(HostUnregister)(own));
  OK(gpu(HostRegister)(own, 4096, gpu(HostRegisterMapped)));
  RETURNS(ErrorHostMemoryAlreadyRegistered, gpu(HostRegister)(own, 64, 0));
  OK(gpu(HostGetDevicePointer)((void **)&alias, own + 8, 0));
  store<<<1, 1>>>(alias, 3);
  finish();
  CHECK_EQ(own[8], 3);
  OK(gpu(HostUnregister)(own));
  free(own);

  OK(gpu(MallocAsync)((void **)&device, 4, 0));
  store<<<1, 1>>>(device, 4);
  CHECK_EQ(fetch(device), 4);
  OK(gpu(FreeAsync)(device, 0));
}

static void copies() {
  enum { WIDTH = 5, HEIGHT = 4, DEPTH = 3, ROW = WIDTH * sizeof(int) };
  int host[DEPTH][HEIGHT][WIDTH], back[DEPTH][HEIGHT][WIDTH] = {}, *a, *b;
  for (int i = 0; i < DEPTH * HEIGHT * WIDTH; i++)
    ((int *)host)[i] = i;
  OK(gpu(Malloc)(&a, sizeof host));
  OK(gpu(Malloc)(&b, sizeof host));
  OK(gpu(Memcpy)(a, host, sizeof host, gpu(MemcpyHostToDevice)));
  OK(gpu(Memcpy)(b, a, sizeof host, gpu(MemcpyDeviceToDevice)));
  add<<<1, 1>>>(b, 100);
  OK(gpu(Memcpy)(back, b, sizeof host, gpu(MemcpyDefault)));
  CHECK(back[0][0][0] == 100 && back[2][3][4] == 59);
  OK(gpu(Memcpy)(back, host, sizeof host, gpu(MemcpyHostToHost)));
  CHECK_EQ(back[0][0][0], 0);
  OK(gpu(Memset)(b + 1, 0x101, sizeof(int)));
  CHECK(fetch(b + 1) == 0x01010101 && fetch(b + 2) == 2);
  OK(gpu(Memcpy)(a, nullptr, 0, gpu(MemcpyHostToDevice)));
  RETURNS(ErrorInvalidValue, gpu(Memcpy)(a, nullptr, 4, gpu(MemcpyHostToDevice)));
  RETURNS(ErrorInvalidValue, gpu(Memcpy)(a + 1, host, sizeof host, gpu(MemcpyHostToDevice)));
  RETURNS(ErrorInvalidValue, gpu(Memcpy)(back, a, sizeof host, gpu(MemcpyHostToDevice)));
  RETURNS(ErrorInvalidMemcpyDirection, gpu(Memcpy)(a, host, 4, (gpu(MemcpyKind))7));
  RETURNS(ErrorInvalidValue, gpu(Memset)(host, 0, 4));
#ifdef __HIP__
  OK(hipMemcpyHtoD(a, &host[0][0][3], sizeof(int)));
  OK(hipMemcpyDtoD(b, a, sizeof(int)));
  OK(hipMemcpyWithStream(a + 1, b, sizeof(int), hipMemcpyDeviceToDevice, 0));
  OK(hipMemcpyDtoH(back, a + 1, sizeof(int)));
  CHECK_EQ(back[0][0][0], 3);
#endif

  int *rows;
  size_t pitch;
  OK(gpu(MallocPitch)((void **)&rows, &pitch, ROW, HEIGHT));
  CHECK(pitch >= ROW && pitch % 256 == 0);
  OK(gpu(Memcpy2D)(rows, pitch, host[1], ROW, ROW, HEIGHT, gpu(MemcpyHostToDevice)));
  CHECK_EQ(fetch(rows + 3 * pitch / sizeof(int) + 1), host[1][3][1]);
  OK(gpu(Memset2D)(rows + 1, pitch, 0, sizeof(int), 2));
  OK(gpu(Memset2DAsync)(rows + 2, pitch, 0, sizeof(int), 1, 0));
  OK(gpu(Memcpy2DAsync)(back, ROW, rows, pitch, ROW, HEIGHT, gpu(MemcpyDeviceToHost), 0));
  finish();
  CHECK(back[0][1][1] == 0 && back[0][0][2] == 0 && back[0][2][1] == host[1][2][1]);
  RETURNS(ErrorInvalidPitchValue, gpu(Memcpy2D)(rows, 4, host, ROW, ROW, 2, gpu(MemcpyHostToDevice)));

#define MAKE(name) EITHER(make_cuda##name, make_hip##name)
  gpu(PitchedPtr) box;
  gpu(Extent) whole = MAKE(Extent)(ROW, HEIGHT, DEPTH);
  OK(gpu(Malloc3D)(&box, whole));
  OK(gpu(Memset3D)(box, 0xff, whole));
  OK(gpu(Memset3DAsync)(box, 0, MAKE(Extent)(sizeof(int), 1, 2), 0));
  gpu(Memcpy3DParms) up = {}, down = {};
  up.srcPtr = MAKE(PitchedPtr)(host, ROW, WIDTH, HEIGHT), up.srcPos = MAKE(Pos)(sizeof(int), 1, 1);
  up.dstPtr = box, up.dstPos = MAKE(Pos)(2 * sizeof(int), 2, 0);
  up.extent = MAKE(Extent)(2 * sizeof(int), 2, 2), up.kind = gpu(MemcpyHostToDevice);
  OK(gpu(Memcpy3DAsync)(&up, 0));
  down.srcPtr = box, down.dstPtr = MAKE(PitchedPtr)(back, ROW, WIDTH, HEIGHT);
  down.extent = whole, down.kind = gpu(MemcpyDeviceToHost);
  OK(gpu(Memcpy3D)(&down));
  CHECK(back[1][3][3] == host[2][2][2] && back[1][0][0] == 0 && back[2][0][0] == -1);
  up.dstPos.z = 2;
  RETURNS(ErrorInvalidValue, gpu(Memcpy3D)(&up));
  for (void *it : {(void *)a, (void *)b, (void *)rows, box.ptr})
    OK(gpu(Free)(it));
}

__constant__ int weights[4] = {1, 2, 3, 4};
__device__ int total = 10;
static __device__ int hidden;
__managed__ int shared_counts[2] = {7, 8};

__global__ void weigh() {
  total += weights[2] + hidden;
  shared_counts[1] += shared_counts[0];
}

#define SYMBOL(name) EITHER(name, HIP_SYMBOL(name))

static void symbols() {
  CHECK_EQ(shared_counts[1], 8);
  shared_counts[0] = 2;
  int value = 30, *address;
  size_t bytes;
  OK(gpu(MemcpyToSymbol)(SYMBOL(weights), &value, sizeof value, 2 * sizeof value));
  OK(gpu(MemcpyToSymbolAsync)(SYMBOL(hidden), &value, sizeof value, 0, gpu(MemcpyHostToDevice), 0));
  weigh<<<1, 1>>>();
  OK(gpu(MemcpyFromSymbol)(&value, SYMBOL(total), sizeof value));
  CHECK(value == 70 && shared_counts[1] == 10);
  OK(gpu(MemcpyFromSymbolAsync)(&value, SYMBOL(weights), sizeof value, 4, gpu(MemcpyDeviceToHost), 0));
  OK(gpu(GetSymbolSize)(&bytes, SYMBOL(weights)));
  OK(gpu(GetSymbolAddress)((void **)&address, SYMBOL(total)));
  add<<<1, 1>>>(address, 1);
  CHECK(fetch(address) == 71 && bytes == sizeof(int[4]) && value == 2);
  RETURNS(ErrorInvalidSymbol, gpu(MemcpyToSymbol)((const void *)&value, &value, 4));
  RETURNS(ErrorInvalidValue, gpu(MemcpyToSymbol)(SYMBOL(total), &value, 4, 4));
  RETURNS(ErrorInvalidMemcpyDirection, gpu(MemcpyToSymbol)(SYMBOL(total), &value, 4, 0, gpu(MemcpyDeviceToHost)));
  OK(gpu(DeviceReset)());
  OK(gpu(MemcpyFromSymbol)(&value, SYMBOL(total), sizeof value));
  CHECK_EQ(value, 10);
}

static void streams() {
  gpu(Stream_t) blocking, free_running, ranked;
  gpu(Event_t) start, end, untimed;
  unsigned flags;
  int least, greatest, priority, *sum, *seen;
  OK(gpu(StreamCreate)(&blocking));
  OK(gpu(StreamCreateWithFlags)(&free_running, gpu(StreamNonBlocking)));
  RETURNS(ErrorInvalidValue, gpu(StreamCreateWithFlags)(&ranked, 64));
  OK(gpu(DeviceGetStreamPriorityRange)(&least, &greatest));
  OK(gpu(StreamCreateWithPriority)(&ranked, 0, greatest - 1));
  OK(gpu(StreamGetPriority)(ranked, &priority));
  OK(gpu(StreamGetFlags)(free_running, &flags));
  CHECK(priority == greatest && flags == gpu(StreamNonBlocking));
  OK(gpu(EventCreate)(&start));
  OK(gpu(EventCreate)(&end));
  OK(gpu(EventCreateWithFlags)(&untimed, gpu(EventDisableTiming)));
  RETURNS(ErrorInvalidValue, gpu(EventCreateWithFlags)(&end, 64));
  float milliseconds;
  OK(gpu(EventQuery)(start));
  RETURNS(ErrorInvalidResourceHandle, gpu(EventElapsedTime)(&milliseconds, start, end));

  OK(gpu(Malloc)(&sum, sizeof(int)));
  OK(EITHER(cudaMallocHost, hipHostMalloc)((void **)&seen, 2 * sizeof(int)));
  OK(gpu(EventRecord)(start, 0));
  // The default stream and the blocking ones take turns.
  OK(gpu(MemsetAsync)(sum, 0, sizeof(int), blocking));
  add<<<1, 1>>>(sum, 1);
  add<<<1, 1, 0, ranked>>>(sum, 10);
  add<<<1, 1>>>(sum, 100);
  add<<<1, 1, 0, gpu(StreamPerThread)>>>(sum, 1000);
  OK(gpu(EventRecord)(untimed, gpu(StreamPerThread)));
  OK(gpu(StreamWaitEvent)(free_running, untimed, 0));
  OK(gpu(MemcpyAsync)(seen, sum, sizeof(int), gpu(MemcpyDeviceToHost), free_running));
  auto callback = [](gpu(Stream_t), gpu(Error_t) status, void *it) { ((int *)it)[1] = *(int *)it + status; };
  OK(gpu(StreamAddCallback)(free_running, callback, seen, 0));
  RETURNS(ErrorInvalidValue, gpu(StreamAddCallback)(free_running, callback, seen, 1));
#ifndef __HIP__
  OK(cudaLaunchHostFunc(free_running, [](void *it) { ++*(int *)it; }, seen));
  cudaStreamCaptureStatus capture;
  OK(cudaStreamIsCapturing(free_running, &capture));
  CHECK_EQ(capture, cudaStreamCaptureStatusNone);
#endif
  OK(gpu(EventRecord)(end, free_running));
  OK(gpu(EventSynchronize)(end));
  CHECK(seen[1] == 1111 && seen[0] == EITHER(1112, 1111));
  OK(gpu(EventElapsedTime)(&milliseconds, start, end));
  CHECK(milliseconds > 0);
  RETURNS(ErrorInvalidResourceHandle, gpu(EventElapsedTime)(&milliseconds, start, untimed));
  OK(gpu(StreamSynchronize)(blocking));
  while (gpu(StreamQuery)(free_running) == gpu(ErrorNotReady)) {
  }
  OK(gpu(GetLastError)());
  for (gpu(Stream_t) it : {blocking, free_running, ranked})
    OK(gpu(StreamDestroy)(it));
  for (gpu(Event_t) it : {start, end, untimed})
    OK(gpu(EventDestroy)(it));
#ifndef __NVCC__
  // NVIDIA's runtime may crash on these.
  RETURNS(ErrorInvalidResourceHandle, gpu(StreamSynchronize)(blocking));
  RETURNS(ErrorInvalidResourceHandle, gpu(EventRecord)(start, 0));
#endif
  OK(gpu(Free)(sum));
  OK(EITHER(cudaFreeHost, hipHostFree)(seen));
}

struct Mixed {
  char letter;
  double real;
  short numbers[3];
};
struct Empty {};

template <class Function>
__global__ void take_all(bool flag, Mixed mixed, Empty, char small, float4 vector, Function function, double *out) {
  *out = flag + mixed.letter + mixed.real + mixed.numbers[2] + small + vector.w + function();
}

__global__ void __launch_bounds__(64) bounded(int *out) {
  __shared__ int fixed[256];
  extern __shared__ int dynamic[];
  fixed[threadIdx.x] = dynamic[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = fixed[63 - threadIdx.x] + dynamic[63 - threadIdx.x];
}

static void launches() {
  Managed<double> real;
  int captured = 64;
  auto function = [=] EITHER(__host__, ) __device__ { return captured; };
  take_all<<<1, 1>>>(true, Mixed{2, 4, {0, 0, 8}}, Empty{}, 16, make_float4(0, 0, 0, 32), function, real.data);
  finish();
  CHECK_EQ(*real, 127);

  Managed<int> out(128);
  int value = 9;
  void *arguments[] = {&out.data, &value};
  OK(gpu(LaunchKernel)((const void *)store, dim3(2), dim3(64), arguments, 0, 0));
  finish();
  CHECK_EQ(out[127], 9);
  RETURNS(ErrorInvalidConfiguration, gpu(LaunchKernel)((const void *)store, dim3(0), dim3(1), arguments, 0, 0));
  RETURNS(ErrorInvalidConfiguration, gpu(LaunchKernel)((const void *)store, dim3(1), dim3(64, 32), arguments, 0, 0));
  RETURNS(ErrorInvalidDeviceFunction, gpu(LaunchKernel)((const void *)fetch, dim3(1), dim3(1), arguments, 0, 0));
  bounded<<<1, 65, 512>>>(out);
  CHECK(gpu(GetLastError)() != gpu(Success));
  bounded<<<1, 64, 64 << 10>>>(out);
  CHECK_EQ(gpu(GetLastError)(), gpu(ErrorInvalidValue));

  gpu(FuncAttributes) attributes;
  OK(gpu(FuncGetAttributes)(&attributes, (const void *)bounded));
  CHECK(attributes.maxThreadsPerBlock == 64 && attributes.sharedSizeBytes == sizeof(int[256]));
  CHECK(0 < attributes.numRegs && attributes.numRegs < 256);
  enum { LARGE = EITHER(64, 60) << 10 };
  OK(gpu(FuncSetAttribute)((const void *)bounded, gpu(FuncAttributeMaxDynamicSharedMemorySize), LARGE));
  RETURNS(ErrorInvalidValue, gpu(FuncSetAttribute)((const void *)bounded, gpu(FuncAttributeMaxDynamicSharedMemorySize), 1 << 20));
  OK(gpu(FuncSetCacheConfig)((const void *)bounded, gpu(FuncCachePreferShared)));
  bounded<<<1, 64, LARGE>>>(out);
  finish();
  CHECK_EQ(out[0], 126);

  int few, many, blocks, threads;
  OK(gpu(OccupancyMaxActiveBlocksPerMultiprocessor)(&few, bounded, 64, LARGE));
  OK(gpu(OccupancyMaxActiveBlocksPerMultiprocessor)(&many, store, 64, 0));
  OK(gpu(OccupancyMaxPotentialBlockSize)(&blocks, &threads, store, 0, 0));
  CHECK(1 <= few && few <= 3 && many >= 16 && blocks >= 1 && threads == 1024);
#ifndef __HIP__
  cudaLaunchConfig_t configuration = {dim3(1), dim3(2)};
  OK(cudaLaunchKernelEx(&configuration, store, out.data, 5));
  finish();
  CHECK_EQ(out[1], 5);
#endif
}

// The old and the rare forms of calls.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static void variants() {
  gpu(SharedMemConfig) banks;
  OK(gpu(DeviceSetSharedMemConfig)(gpu(SharedMemBankSizeFourByte)));
  OK(gpu(DeviceGetSharedMemConfig)(&banks));
  CHECK_EQ(banks, gpu(SharedMemBankSizeFourByte));
  OK(gpu(FuncSetSharedMemConfig)((const void *)store, banks));
  int plain, flagged, *memory, *pinned;
  OK(gpu(OccupancyMaxActiveBlocksPerMultiprocessor)(&plain, store, 64, 0));
  OK(gpu(OccupancyMaxActiveBlocksPerMultiprocessorWithFlags)(&flagged, store, 64, 0, 0));
  CHECK_EQ(plain, flagged);

  gpu(Stream_t) stream;
  gpu(StreamCaptureStatus) capture;
  OK(gpu(StreamCreate)(&stream));
  OK(gpu(StreamIsCapturing)(stream, &capture));
  CHECK_EQ(capture, gpu(StreamCaptureStatusNone));
  OK(gpu(ProfilerStart)());
  OK(gpu(Malloc)(&memory, sizeof(int[2])));
  store<<<1, 1, 0, stream>>>(memory, 3);
  OK(gpu(MemcpyPeerAsync)(memory + 1, 0, memory, 0, sizeof(int), stream));
  CHECK_EQ(fetch(memory + 1), 3);
  OK(gpu(ProfilerStop)());
  OK(gpu(Free)(memory));
  OK(gpu(MallocHost)((void **)&pinned, sizeof(int)));
  OK(gpu(FreeHost)(pinned));
  OK(gpu(HostAlloc)((void **)&pinned, sizeof(int), 0));
  OK(gpu(FreeHost)(pinned));
#ifndef __HIP__
  cudaEvent_t event;
  OK(cudaEventCreate(&event));
  OK(cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault));
  OK(cudaStreamGetDevice(stream, &plain));
  CHECK_EQ(plain, 0);
  OK(cudaThreadSynchronize());
  OK(cudaEventQuery(event));
  OK(cudaThreadExit());
#endif
}

__global__ void insist(int value) { assert(value == 1); }

// A kernel's failure stays with every later call, until the device is reset.
static void stays(gpu(Error_t) status) {
  int *memory;
  OK(gpu(GetLastError)());
  CHECK_EQ(gpu(DeviceSynchronize)(), status);
  CHECK_EQ(gpu(GetLastError)(), status);
  CHECK_EQ(gpu(GetLastError)(), status);
  CHECK_EQ(gpu(Malloc)(&memory, 4), status);
  OK(gpu(DeviceReset)());
  (void)gpu(GetLastError)();
  insist<<<1, 1>>>(1);
  finish();
}

static void assertion() {
  insist<<<1, 1>>>(2);
  stays(gpu(ErrorAssert));
}

static void fault() {
  store<<<1, 1>>>(nullptr, 1);
  stays(gpu(ErrorIllegalAddress));
}

int main(int argc, char **argv) {
  SCENARIO(devices);
  SCENARIO(peers);
  SCENARIO(allocation);
  SCENARIO(copies);
  SCENARIO(symbols);
  SCENARIO(streams);
  SCENARIO(launches);
  SCENARIO(variants);
  SCENARIO(assertion);
  SCENARIO(fault);
  return 2;
}

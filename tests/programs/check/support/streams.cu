// The mistakes of CUDA and HIP programs.
#include "gpu.h"
#include "scenarios.h"

template <class T> static T *allocate(int count, bool is_set = true) {
  T *memory;
  OK(gpu(Malloc)(&memory, count * sizeof(T)));
  if (is_set)
    OK(gpu(Memset)(memory, 0, count * sizeof(T)));
  return memory;
}

__global__ void fill(int *filled, int count) {
  if (threadIdx.x < count)
    filled[threadIdx.x] = 1; // FINDS[all]: out-of-bounds filled
}

static void past_the_end(int bug) {
  int *memory = allocate<int>(N);
  fill<<<1, 128>>>(memory, N + bug);
  OK(gpu(Free)(memory));
}

__global__ void accumulate(int *sums) {
  sums[threadIdx.x] += 1; // FINDS[all]: uninitialized-read sums HELP Memset`
}

static void unset(int bug) {
  int *memory = allocate<int>(N, !bug);
  accumulate<<<1, N>>>(memory);
  OK(gpu(Free)(memory));
}

__global__ void reverse(int *out, int bug) {
  __shared__ int tile[N];
  tile[threadIdx.x] = threadIdx.x; // FINDS[all]: data-race tile HELP `__syncthreads()`
  if (!bug)
    __syncthreads();
  out[threadIdx.x] = tile[N - 1 - threadIdx.x];
}

__global__ void count(int *total, int bug) {
  if (bug)
    *total += blockIdx.x; // FINDS[all]: data-race total HELP `atomicAdd`
  else
    atomicAdd(total, (int)blockIdx.x);
}

static void between_threads(int bug) {
  int *memory = allocate<int>(N), *total = allocate<int>(1);
  reverse<<<1, N>>>(memory, bug);
  count<<<4, 1>>>(total, bug);
  OK(gpu(Free)(memory));
  OK(gpu(Free)(total));
}

// An atomic by itself orders nothing else.
__global__ void hand_over(int *message, int *flag, int *copy, int bug) {
  if (blockIdx.x == 0) {
    *message = 1; // FINDS[all]: data-race message HELP `__threadfence()`
    if (!bug)
      __threadfence();
    atomicExch(flag, 1);
  } else {
    while (!atomicAdd(flag, 0)) {
    }
    __threadfence();
    *copy = *message;
  }
}

// A volatile access needs no fence after a flag, and a volatile flag is as good as an atomic one.
__global__ void pass_on(volatile int *note, volatile int *flag, int *copy, int bug) {
  if (blockIdx.x == 0) {
    *note = 1; // FINDS[all]: data-race note
    if (bug)
      __threadfence_block();
    else
      __threadfence();
    *flag = 1;
  } else {
    while (!*flag) {
    }
    *copy = *note;
  }
}

// The first block to take the lock may be the only one that lacks its first fence.
__global__ void guard(int *guarded, int *lock, int *turn, int bug) {
  while (atomicAdd(turn, 0) != blockIdx.x || atomicCAS(lock, 0, 1) != 0) {
  }
  atomicExch(turn, 1);
  if (!bug || blockIdx.x == 1)
    __threadfence();
  *guarded = blockIdx.x; // FINDS[all]: data-race guarded HELP `__threadfence()`
  __threadfence();
  atomicExch(lock, 0);
}

static void missing_fence(int bug) {
  Managed<int> message, note, guarded, copy, flags(4);
  hand_over<<<2, 1>>>(message, flags.data, copy, bug);
  pass_on<<<2, 1>>>(note, flags.data + 1, copy, bug);
  guard<<<2, 1>>>(guarded, flags.data + 2, flags.data + 3, bug);
  finish();
}

__global__ void produce(int *made) { made[threadIdx.x] = 2; }

__global__ void consume(int *made, int *used) {
  used[threadIdx.x] = made[threadIdx.x]; // FINDS[all]: data-race made HELP StreamWaitEvent`
}

static void missing_event(int bug) {
  gpu(Stream_t) first, second;
  gpu(Event_t) done;
  int *made = allocate<int>(N), *used = allocate<int>(N);
  OK(gpu(StreamCreate)(&first));
  OK(gpu(StreamCreate)(&second));
  OK(gpu(EventCreate)(&done));
  produce<<<1, N, 0, first>>>(made);
  OK(gpu(EventRecord)(done, first));
  if (!bug)
    OK(gpu(StreamWaitEvent)(second, done, 0));
  consume<<<1, N, 0, second>>>(made, used);
  OK(gpu(Free)(made));
  OK(gpu(Free)(used));
}

// The default stream waits for no stream that is non-blocking.
static void not_blocking(int bug) {
  gpu(Stream_t) stream;
  int *made = allocate<int>(N), copy[N];
  finish();
  OK(gpu(StreamCreateWithFlags)(&stream, bug ? gpu(StreamNonBlocking) : 0));
  produce<<<1, N, 0, stream>>>(made);
  OK(gpu(Memcpy)(copy, made, sizeof copy, gpu(MemcpyDeviceToHost))); // FINDS[all]: data-race made
  OK(gpu(Free)(made));
}

static void managed_too_soon(int bug) {
  Managed<int> results(N);
  produce<<<1, N>>>(results);
  if (!bug)
    finish();
  sink = results.data[3]; // FINDS[all]: data-race made HELP DeviceSynchronize`
}

static void pinned_too_soon(int bug) {
  enum { MANY = 1 << 14 };
  int *memory = allocate<int>(MANY), *pinned;
  OK(EITHER(cudaMallocHost, hipHostMalloc)((void **)&pinned, 2 * MANY * sizeof(int)));
  OK(gpu(MemcpyAsync)(pinned, memory, MANY * sizeof(int), gpu(MemcpyDeviceToHost), 0));
  pinned[MANY] = 1;
  if (!bug)
    OK(gpu(StreamSynchronize)(0));
  sink = pinned[MANY / 2]; // FINDS[all]: data-race - HELP StreamSynchronize`
  OK(gpu(Free)(memory));
  OK(EITHER(cudaFreeHost, hipHostFree)(pinned));
}

__global__ void follow(const int *input, int *out) {
  *out = *input; // FINDS[all]: unmapped-pointer input HELP Malloc`
}

static void wrong_side(int bug) {
  int *memory = allocate<int>(2), local = 0;
  follow<<<1, 1>>>(bug ? &local : memory + 1, memory);
  auto direction = bug ? gpu(MemcpyHostToDevice) : gpu(MemcpyDeviceToHost);
  (void)gpu(Memcpy)(&local, memory, sizeof local, direction); // FINDS[all]: api-error - HELP MemcpyDeviceToHost`
  (void)gpu(GetLastError)();
  if (bug)
    sink = *memory; // FINDS[all]: host-access out HELP Memcpy`
  OK(gpu(Free)(memory));
}

static void unread_status(int bug) {
  int *made;
  OK(gpu(Malloc)(&made, sizeof(int[N]))); // NOTES[all]: memory-leak -
  produce<<<1, 2000>>>(made); // FINDS[all]: api-error - HELP GetLastError()`
  if (!bug)
    CHECK(gpu(GetLastError)() == gpu(ErrorInvalidConfiguration));
}

MAIN({"all", past_the_end}, {"all", unset}, {"all", between_threads}, {"all", missing_fence},
     {"all", missing_event}, {"all", not_blocking}, {"all", managed_too_soon},
     {"all", pinned_too_soon}, {"all", wrong_side}, {"all", unread_status})

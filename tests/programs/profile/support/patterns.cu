// Access patterns, each by one block of 64 threads, with the counts that the rules give on paper.
// Where two numbers stand, the first is for two warps of 32 and the second for one wave of 64.
#include "gpu.h"

struct Point {
  double x, y, z;
};

#define KERNEL(name)                                                                               \
  static __device__ __forceinline__ void name##_body(unsigned, char *, char *);                    \
  extern "C" __global__ void name(char *in, char *out) { name##_body(threadIdx.x, in, out); }      \
  static __device__ __forceinline__ void name##_body(unsigned t, char *in, char *out)
#define IN(type) ((type *)in)
#define OUT(type) ((type *)out)

// clang-format off
KERNEL(floats) {
  OUT(float)[t] = 1; // counts: requests 2|1 sectors 8 ideal_sectors 8 cache_lines 2|4 bytes_written 256
}
KERNEL(doubles) {
  OUT(double)[t] = 1; // counts: requests 2|1 sectors 16 ideal_sectors 16 cache_lines 4|8
}
KERNEL(bytes) {
  OUT(char)[t] = 1; // counts: requests 2|1 sectors 2 ideal_sectors 2 cache_lines 2|1
}
KERNEL(shifted) {
  OUT(float)[t + 1] = 1; // counts: sectors 10|9 ideal_sectors 8 cache_lines 4|5
}
KERNEL(every_second) {
  OUT(float)[2 * t] = 1; // counts: sectors 16 ideal_sectors 8
}
KERNEL(every_sector) {
  OUT(float)[8 * t] = 1; // counts: sectors 64 ideal_sectors 8 cache_lines 16|32
}
KERNEL(every_line) {
  OUT(float)[32 * t] = 1; // counts: sectors 64 ideal_sectors 8 cache_lines 64
}
KERNEL(reversed) {
  OUT(float)[63 - t] = 1; // counts: sectors 8 ideal_sectors 8
}
KERNEL(permuted) {
  OUT(float)[t * 13 % 64] = 1; // counts: sectors 16|8 ideal_sectors 8
}
KERNEL(broadcast) {
  float x = IN(float)[3]; // counts: requests 2|1 sectors 2|1 ideal_sectors 2|1 bytes_read 256
  OUT(float)[t] = x * x + 1; // counts: float_operations 128 double_operations 0
}
KERNEL(pairs) {
  double x = IN(double)[t / 2]; // counts: sectors 8 ideal_sectors 8 bytes_read 512
  OUT(double)[t] = x / 3; // counts: double_operations 64
}
KERNEL(first_lanes) {
  if (t < 8) // counts: branches 2|1 divergent_branches 1
    OUT(float)[t] = 1; // counts: requests 1 sectors 1 ideal_sectors 1 active_lanes 8
}
KERNEL(first_half) {
  if (t < 32) // counts: branches 2|1 divergent_branches 0|1
    OUT(float)[t] = 1; // counts: requests 1 sectors 4 active_lanes 32
}
KERNEL(odd_lanes) {
  if (t % 2) // counts: branches 2|1 divergent_branches 2|1
    OUT(float)[t] = 1; // counts: requests 2|1 sectors 8 ideal_sectors 4 active_lanes 16|32
  OUT(int)[64 + t] = 2; // counts: requests 2|1 sectors 8 active_lanes 32|64
}
KERNEL(vectors) {
  float4 v = IN(float4)[t]; // counts: requests 2|1 sectors 32 ideal_sectors 32
  OUT(float)[t] = v.x + v.y + v.z + v.w;
}
KERNEL(member) {
  OUT(Point)[t].y = 1; // counts: requests 2|1 sectors 48 ideal_sectors 16
}
KERNEL(whole_structures) {
  OUT(Point)[t] = IN(Point)[t]; // counts: requests 12|4 sectors 288|192 ideal_sectors 96
}
KERNEL(triangle) {
#pragma unroll 1
  for (unsigned k = 0; k < t % 4; k++)
    OUT(float)[64 * k + t] = 1; // counts: requests 6|3 sectors 24 ideal_sectors 12
}
static __device__ __noinline__ void set(float *at, float value) {
  *at = value; // counts: requests 4|2 sectors 16 ideal_sectors 8
}
KERNEL(calls) {
  if (t % 2)
    set(OUT(float) + t, 1), OUT(char)[1024 + t] = 1;
  else
    OUT(short)[1024 + t] = 2, set(OUT(float) + t, 2);
}
KERNEL(long_loop) {
#pragma unroll 1
  for (unsigned k = 0; k < 1000; k++)
    OUT(float)[k % 4 * 64 + t] += 1; // counts: requests 4000|2000 sectors 16000 ideal_sectors 16000
}
KERNEL(one_long_lane) {
#pragma unroll 1
  for (unsigned k = 0; k < (t == 5 ? 100000 : 1); k++)
    OUT(float)[k % 4 * 64 + t] += 1; // counts: requests 200002|200000 sectors 200014
  __syncthreads();
  OUT(int)[256 + t] = 2; // counts: requests 2|1 sectors 8
}
KERNEL(local_array) {
  float own[64];
  for (int k = 0; k < 64; k++)
    own[k] = k;
  own[t] = 1; // counts: requests 0 shared_requests 0
  OUT(float)[t] = own[IN(unsigned)[t] % 64]; // counts: requests 4|2 sectors 16
}
KERNEL(one_counter) {
  atomicAdd(OUT(float), 1); // counts: requests 2|1 atomics 64 contended_atomics 62|63
}
KERNEL(four_counters) {
  atomicAdd(OUT(float) + t % 4, 1); // counts: atomics 64 contended_atomics 56|60
}
KERNEL(own_counters) {
  atomicAdd(OUT(float) + t, 1); // counts: atomics 64 contended_atomics 0
}

#define SHARED(name, type, statement)                                                              \
  KERNEL(name) {                                                                                   \
    __shared__ type s[8448 / sizeof(type)];                                                        \
    statement;                                                                                     \
    __syncthreads();                                                                               \
    OUT(float)[t] = ((float *)s)[t];                                                               \
  }
// Each also has a load without conflicts.
SHARED(banks_in_order, float, s[t] = t) // counts: shared_requests 4|2 bank_conflicts 0
SHARED(every_second_bank, float, s[2 * t] = t) // counts: shared_requests 4|2 bank_conflicts 2
SHARED(one_bank, float, s[32 * t] = t) // counts: bank_conflicts 62
SHARED(padded, float, s[33 * t] = t) // counts: bank_conflicts 0
SHARED(one_word, float, s[t / 64] = t) // counts: bank_conflicts 0
SHARED(bytes_of_a_word, char, s[t] = t) // counts: bank_conflicts 0
SHARED(shared_doubles, double, s[t] = t) // counts: bank_conflicts 0
SHARED(every_second_double, double, s[2 * t] = t) // counts: bank_conflicts 4
SHARED(shared_vectors, float4, s[t] = IN(float4)[t]) // counts: shared_requests 4|2 bank_conflicts 0
SHARED(every_second_vector, float4, s[2 * t] = IN(float4)[t]) // counts: bank_conflicts 8
KERNEL(two_arrays) {
  __shared__ float a[32], b[32];
  (t % 2 ? a : b)[t / 2] = t; // counts: shared_requests 2|1 bank_conflicts 2
  __syncthreads();
  OUT(float)[t] = a[t / 2] + b[t / 2]; // counts: shared_requests 4|2 bank_conflicts 0
}
// clang-format on

int main() {
  char *in, *out;
  OK(gpu(Malloc)(&in, 1 << 14));
  OK(gpu(Malloc)(&out, 1 << 14));
  OK(gpu(Memset)(in, 0, 1 << 14));
  OK(gpu(Memset)(out, 0, 1 << 14));
  void (*kernels[])(char *, char *) = {
      floats, doubles, bytes, shifted, every_second, every_sector, every_line, reversed,
      permuted, broadcast, pairs, first_lanes, first_half, odd_lanes, vectors, member,
      whole_structures, triangle, calls, long_loop, one_long_lane, local_array, one_counter,
      four_counters, own_counters, banks_in_order, every_second_bank, one_bank, padded,
      one_word, bytes_of_a_word, shared_doubles, every_second_double, shared_vectors,
      every_second_vector, two_arrays};
  for (auto kernel : kernels)
    kernel<<<1, 64>>>(in, out);
  finish();
  return check_status();
}

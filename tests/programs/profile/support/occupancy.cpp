// Prints the resident blocks that NVIDIA's calculator gives for many cards and kernels.
#include <cstdio>
#include <initializer_list>

#include <cuda_occupancy.h>

struct Card {
  int number, threads, shared_kib, reserved_kib;
};

int main() {
  // From the table of compute capabilities in the CUDA programming guide.
  const Card cards[] = {{70, 2048, 96, 0},  {75, 1024, 64, 0},  {80, 2048, 164, 1}, {86, 1536, 100, 1},
                        {89, 1536, 100, 1}, {90, 2048, 228, 1}, {100, 2048, 228, 1}, {120, 1536, 100, 1}};
  for (const Card &card : cards) {
    cudaOccDeviceProp device;
    device.computeMajor = card.number / 10, device.computeMinor = card.number % 10;
    device.maxThreadsPerBlock = 1024, device.maxThreadsPerMultiprocessor = card.threads;
    device.regsPerBlock = device.regsPerMultiprocessor = 1 << 16;
    device.warpSize = 32, device.numSms = 1;
    device.sharedMemPerBlock = 48 << 10, device.sharedMemPerMultiprocessor = card.shared_kib << 10;
    device.sharedMemPerBlockOptin = (card.shared_kib - card.reserved_kib) << 10;
    device.reservedSharedMemPerBlock = card.reserved_kib << 10;
    for (int threads : {1, 32, 33, 64, 96, 128, 160, 256, 384, 640, 1000, 1024})
      for (int registers : {8, 18, 32, 33, 40, 41, 64, 65, 96, 128, 168, 255})
        for (int shared : {0, 1, 1153, 4096, 7000, 12345, 32768, 49152, 65536}) {
          cudaOccFuncAttributes kernel;
          kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers, kernel.numBlockBarriers = 1;
          kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
          kernel.maxDynamicSharedSizeBytes = device.sharedMemPerBlockOptin;
          cudaOccDeviceState state;
          cudaOccResult result;
          if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, shared))
            return 1;
          printf("%d %d %d %d %d %u\n", card.number, threads, registers, shared,
                 result.activeBlocksPerMultiprocessor, result.limitingFactors);
        }
  }
}

// OpenMP and CUDA or HIP in one program share devices, pointers and streams.
// DEVICES: gpu
// SOURCES: support/scale.cu
#include "check.h"

void scale(int *on_device, int count, void *stream);
int *allocate(int count);
int last_of(const int *on_device, int count);

int main() {
  enum { N = 100 };
  int a[N], *own = allocate(N);
  for (int i = 0; i < N; i++)
    a[i] = i;
  omp_interop_t queue = omp_interop_none;
#pragma omp interop init(targetsync : queue)
  void *stream = omp_get_interop_ptr(queue, omp_ipr_targetsync, nullptr);
#pragma omp target data map(a)
  {
#pragma omp target data use_device_addr(a)
    {
      scale(a, N, stream);
#pragma omp interop use(queue)
      CHECK_EQ(last_of(a, N), 198);
    }
#pragma omp target teams distribute parallel for is_device_ptr(own)
    for (int i = 0; i < N; i++)
      own[i] = ++a[i];
  }
  scale(own, N, stream);
#pragma omp interop destroy(queue)
  CHECK(a[N - 1] == 199 && last_of(own, N) == 398);
  omp_target_free(own, omp_get_default_device());
  return check_status();
}

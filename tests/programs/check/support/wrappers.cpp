// Allocations, copies and launches that go through functions of a portability layer.
#include <omp.h>
#include <vector>

__attribute__((noinline)) double *device_new(int n) {
  void *ptr = omp_target_alloc(n * sizeof(double), 0);
  if (!ptr)
    __builtin_trap();
  return (double *)ptr;
}

void upload(double *to, double *from, int n) { omp_target_memcpy(to, from, n * 8, 0, 0, 0, omp_get_initial_device()); }

template <class F> void forall(int n, F f) {
#pragma omp target teams distribute parallel for firstprivate(f)
  for (int i = 0; i < n; i++)
    f(i);
}

int main(int argc, char **) {
  double *x = device_new(1001);
  double *y = device_new(argc > 1 ? 1000 : 1001);
  std::vector<double> values(1001, 1.5);
  for (int k = 0; k < 8; k++) {
    upload(x, values.data(), 1001);
    forall(1001, [=](int i) { y[i] = x[i]; });
  }
}

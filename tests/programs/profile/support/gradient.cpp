// Conjugate gradients from small routines, each of which maps what it is given.
#include <cstdio>
#include <vector>

static void axpby(double a, const double *x, double b, double *y, int n) {
#pragma omp target map(to : x[0 : n]) map(tofrom : y[0 : n])
  for (int i = 0; i < n; i++)
    y[i] = a * x[i] + b * y[i];
}

static double dot(const double *x, const double *y, int n) {
  double sum = 0;
#pragma omp target map(to : x[0 : n], y[0 : n]) map(sum)
  for (int i = 0; i < n; i++)
    sum += x[i] * y[i];
  return sum;
}

static void laplace(const double *in, double *out, int n) {
#pragma omp target map(to : in[0 : n]) map(from : out[0 : n])
  for (int i = 0; i < n; i++)
    out[i] = 2 * in[i] - (i > 0 ? in[i - 1] : 0) - (i < n - 1 ? in[i + 1] : 0);
}

int main() {
  const int size = 1000;
  std::vector<double> solution(size), residual(size, 1), direction(size, 1), product(size);
  double *u = solution.data(), *r = residual.data(), *p = direction.data(), *q = product.data();
  double norm = size;
  for (int step = 0; step < 50; step++) {
    laplace(p, q, size);
    double length = norm / dot(p, q, size), old = norm;
    axpby(length, p, 1, u, size);
    axpby(-length, q, 1, r, size);
    norm = dot(r, r, size);
    axpby(1, r, norm / old, p, size);
  }
  std::printf("%.3f %.3f\n", norm, solution[size / 2]);
}

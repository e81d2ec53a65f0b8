// Solves Poisson's equation on a square by conjugate gradients, and compares the result with the
// exact solution. The arrays stay on the device; only scalars move while it iterates.
#include <math.h>
#include <omp.h>
#include <stdio.h>

enum { N = 32, SIZE = N * N, MAX_STEPS = 200 };

static double dot(const double *a, const double *b) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < SIZE; i++)
    sum += a[i] * b[i];
  return sum;
}

// y = a x + b y
static void combine(double a, const double *x, double b, double *y) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < SIZE; i++)
    y[i] = a * x[i] + b * y[i];
}

// The five-point stencil, inside a border of zeros.
static void laplacian(const double *x, double *y) {
#pragma omp target teams distribute parallel for collapse(2)
  for (int row = 1; row < N - 1; row++)
    for (int column = 1; column < N - 1; column++) {
      int i = row * N + column;
      y[i] = 4 * x[i] - x[i - N] - x[i + N] - x[i - 1] - x[i + 1];
    }
}

int main(void) {
  static double exact[SIZE], u[SIZE], residual[SIZE], direction[SIZE], product[SIZE];
  const double h = 1.0 / (N - 1);
  for (int row = 1; row < N - 1; row++)
    for (int column = 1; column < N - 1; column++) {
      double x = column * h * (1 - column * h), y = row * h * (1 - row * h);
      exact[row * N + column] = x * y;
      residual[row * N + column] = direction[row * N + column] = 2 * (x + y) * h * h;
    }

  int steps = 0;
#pragma omp target data map(tofrom : u) map(to : residual, direction, product)
  for (double norm = dot(residual, residual); norm > 1e-20 && steps < MAX_STEPS; steps++) {
    laplacian(direction, product);
    double length = norm / dot(direction, product), old_norm = norm;
    combine(length, direction, 1, u);
    combine(-length, product, 1, residual);
    norm = dot(residual, residual);
    combine(1, residual, norm / old_norm, direction);
  }

  double error = 0;
  for (int i = 0; i < SIZE; i++)
    error = fmax(error, fabs(u[i] - exact[i]));
  printf("u(centre) = %.6f after %d steps, %s the exact solution\n", u[N / 2 * N + N / 2], steps,
         error < 1e-9 ? "within 1e-9 of" : "FAR FROM");
  return error >= 1e-9;
}

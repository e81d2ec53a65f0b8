// Only the last two calls are needless, and there is no loop to move the update out of.
#include <stdio.h>
#define N 4096
double a[N], b[N];
void push(double *p) {
#pragma omp target update to(p[0:N])
}
int main(void) {
  for (int i = 0; i < N; i++) a[i] = i, b[i] = 2 * i;
  double s = 0;
#pragma omp target data map(alloc: a, b)
  {
    push(a);
    push(b);
    push(a); push(b);
#pragma omp target teams distribute parallel for reduction(+: s)
    for (int i = 0; i < N; i++) s += a[i] + b[i];
  }
  printf("%g\n", s);
}

// The regions in a `teams loop` that calls a function reach the team's scalars and pointers.
// OPT: -O0 -O2
#include "check.h"

static int twice(int x) { return 2 * x; }

int main(int argc, char **argv) {
  int storage[3][40] = {0}, *a = storage[0], *b = storage[1], *c = storage[2];
  int n = 4 + argc, sum = 0, most = 0;
  for (int i = 0; i < 40; i++)
    a[i] = i, b[i] = 1;

#pragma omp target teams loop map(a[0:40], b[0:40], c[0:40]) reduction(+ : sum) reduction(max : most)
  for (int i = 0; i < 40; i++) {
    int own = twice(i), part = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int j = 0; j < 9; j++)
      sum += a[j] * b[i] + n;
#pragma omp parallel for num_threads(5) reduction(+ : part) reduction(max : most)
    for (int j = 0; j < 9; j++) {
      part += b[j] + own;
      most = most > a[i] + n ? most : a[i] + n;
    }
    c[i] = part;
  }
  CHECK_EQ(sum, 40 * (36 + 45));
  CHECK_EQ(most, 44);
  CHECK_EQ(c[39], 9 * 79);
  return check_status();
}

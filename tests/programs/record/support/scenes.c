// One function for each thing that a record must hold. The argument names it.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 1000 };

typedef int (*Operation)(int);

#pragma omp begin declare target
int scale = 1;
long total = 0;
int table[N];
const int primes[4] = {2, 3, 5, 7};
int twice(int x) { return 2 * x; }
int negate(int x) { return -x; }
Operation operations[2] = {twice, negate};
// On the host device this starts as an address in the C library.
#if defined(__NVPTX__) || defined(__AMDGPU__)
Operation borrowed = negate;
#else
Operation borrowed = abs;
#endif
// The virtual GPU's compiler renames a symbol that the maths library has too.
static long y1[2];
static int ticket(void) {
  static int issued = 5;
  return issued++;
}
#pragma omp end declare target

int thrice(int x) { return 3 * x; }
#pragma omp declare target to(thrice) indirect

// clang 22 leaves it to the program to translate the host's address of a function.
void *__llvm_omp_indirect_call_lookup(void *host_function);
#pragma omp declare target to(__llvm_omp_indirect_call_lookup)
#if !defined(__NVPTX__) && !defined(__AMDGPU__)
void *__llvm_omp_indirect_call_lookup(void *host_function) { return host_function; }
#endif

static void globals(void) {
  int out[N], *slice = table;
  scale = 7;
#pragma omp target update to(scale)
#pragma omp target teams distribute parallel for map(from : out) map(alloc : slice[0 : N])
  for (int i = 0; i < N; i++) {
    out[i] = slice[i] += operations[i % 2](scale * primes[i % 4] + i);
#pragma omp atomic
    total += i;
  }
  printf("%d\n", out[N - 1]);
}

// Each launch needs what those before it left in `static` variables.
static void statics(void) {
  for (int round = 0; round < 3; round++) {
    long out;
#pragma omp target map(from : out)
    out = y1[round % 2] += borrowed(-ticket());
    printf("%ld\n", out);
  }
}

static void nested(void) {
  struct Matrix {
    int count;
    double **rows;
  } matrix = {3, calloc(3, sizeof(double *))};
#pragma omp target enter data map(to : matrix, matrix.rows[0 : 3])
  for (int row = 0; row < 3; row++) {
    matrix.rows[row] = calloc(N, sizeof(double));
    for (int i = 0; i < N; i++)
      matrix.rows[row][i] = row + i;
#pragma omp target enter data map(to : matrix.rows[row][0 : N])
  }
  double factor = 0.1;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++)
    matrix.rows[2][i] += factor * matrix.rows[0][i] * matrix.rows[1][i];
}

static void reduction(void) {
  long values[N], sum = 0;
  for (int i = 0; i < N; i++)
    values[i] = i;
#pragma omp target teams distribute parallel for reduction(+ : sum) map(to : values)
  for (int i = 0; i < N; i++)
    sum += values[i];
  printf("%ld\n", sum);
}

static void rounding(void) {
  double sum = 0;
  float coarse = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum, coarse)
  for (int i = 1; i <= 10 * N; i++) {
    sum += 1.0 / i;
    coarse += 1.0f / i;
  }
  printf("%.3f\n", sum);
}

static void indirect(void) {
  Operation operation = thrice;
  int result = 5;
#pragma omp target map(result)
  result = ((Operation)__llvm_omp_indirect_call_lookup(operation))(result);
  printf("%d\n", result);
}

// The third launch writes through a null pointer.
static void crash(void) {
  int steps = 0;
  for (int step = 1; step <= 3; step++) {
    long offset = step == 3 ? 0 : 1;
#pragma omp target map(steps)
    *(volatile int *)((long)&steps * offset) = step;
  }
}

// Five steps, whose temporaries would fill 40 MiB if none were reused.
static void steps(void) {
  enum { BYTES = 8 << 20 };
  char *temporary = malloc(BYTES);
  int count = 0;
  for (int step = 0; step < 5; step++) {
#pragma omp target enter data map(alloc : temporary[0 : BYTES])
#pragma omp target exit data map(release : temporary[0 : BYTES])
#pragma omp target map(count)
    count += 1;
  }
#pragma omp target map(count)
  count *= 10;
  printf("%d\n", count);
}

static void large(void) {
  enum { BYTES = 4 << 20 };
  char *bytes = calloc(BYTES, 1);
#pragma omp target map(bytes[0 : BYTES])
  bytes[BYTES - 1] = 42;
  printf("%d\n", bytes[BYTES - 1]);
}

// Each launch gives both halves of its thread's row the same new number.
static void threads(void) {
  static int pairs[4][2 * N];
  int torn = 0;
#pragma omp target enter data map(to : pairs)
#pragma omp parallel for num_threads(4) reduction(+ : torn)
  for (int owner = 0; owner < 4; owner++)
    for (int round = 1; round <= 3; round++) {
      int seen[N];
#pragma omp target teams distribute parallel for map(from : seen)
      for (int i = 0; i < N; i++)
        seen[i] = pairs[owner][i] = pairs[owner][N + i] = round;
      torn += seen[N - 1] != round;
    }
  printf("%d\n", torn);
}

// The first kernel leaves addresses in memory, the second follows them, and the third does not.
static void addresses(void) {
  struct Saved {
    Operation function;
  } saved;
  int *global[1], value = 4;
#pragma omp target data map(alloc : saved, global)
  {
#pragma omp target
    saved.function = negate, global[0] = &scale;
#pragma omp target map(value)
    value = saved.function(value) + *global[0];
#pragma omp target map(value)
    value += 1;
  }
  printf("%d\n", value);
}

// The second kernel reads what the first got from `malloc`.
static void heap(void) {
  int *block[1], value;
#pragma omp target data map(alloc : block)
  {
#pragma omp target
    *(block[0] = malloc(sizeof(int))) = 9;
#pragma omp target map(from : value)
    value = *block[0];
  }
  printf("%d\n", value);
}

// With 2 teams it crashes, with 4 it never ends, and with 8 it is wrong.
static void fragile(void) {
  int out[N];
  long stride = 1;
#pragma omp target teams distribute parallel for map(from : out)
  for (int i = 0; i < N; i++) {
    int teams = omp_get_num_teams();
    volatile int *slot = (int *)((long)&out[i] * (teams == 2 ? stride - 1 : stride));
    do
      *slot = teams == 8 ? -i : i;
    while (teams == 4);
  }
}

int main(int count, char **arguments) {
#define SCENE(name) if (count == 2 && !strcmp(arguments[1], #name)) return name(), 0;
  SCENE(globals) SCENE(nested) SCENE(reduction) SCENE(rounding) SCENE(indirect)
  SCENE(crash) SCENE(steps) SCENE(large) SCENE(threads) SCENE(addresses) SCENE(heap)
  SCENE(fragile) SCENE(statics)
  return 2;
}

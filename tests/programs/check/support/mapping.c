// Mapping bugs, and correct code that looks like them.
#include "scenarios.h"
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static int *counting(int n) {
  int *a = malloc(n * sizeof *a);
  for (int i = 0; i < n; i++)
    a[i] = i;
  return a;
}

static void stale_in_region(int bug) {
  int *a = counting(N), sum = 0;
#pragma omp target data map(to : a[0 : N])
  for (int step = 0; step < 3; step++) {
    a[7] += 1, a[9] += 256;
#pragma omp target update to(a[7 : 3]) if (!bug)
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < N; i++)
      sum += a[i]; // FINDS[all]: stale-data a
  }
  sink = sum;
}

// Large enough for several threads to search it.
static void stale_in_large_array(int bug) {
  enum { LARGE = (3 << 20) + 5 };
  int *large = calloc(LARGE, sizeof *large), last = 0;
#pragma omp target data map(to : large[0 : LARGE])
  {
    large[LARGE - 1] = bug;
#pragma omp target map(last)
    last = large[LARGE - 1] + 1; // FINDS[all]: stale-data large
  }
}

static void stale_after_kernel_wrote(int bug) {
  double x[N] = {0};
#pragma omp target data map(tofrom : x)
  for (int step = 1; step < 3; step++) {
    x[0] = 10 * step;
#pragma omp target update to(x[0 : 1]) if (!bug || step == 1)
#pragma omp target
    x[0] = x[0] * 0.5; // FINDS[all]: stale-data x
  }
}

#pragma omp declare target
int scale = 1;
int factors[4] = {1, 2, 3, 4};
int *first_factor = factors;
#pragma omp end declare target

static void stale_globals(int bug) {
  int result = 0;
  scale = 5;
#pragma omp target update to(scale) if (!bug)
  factors[2] = bug ? 9 : 3;
#pragma omp target map(to : scale) map(tofrom : result)
  {
    result = scale * *first_factor; // FINDS[all]: stale-data scale
    if (result > 0)
      result += factors[2]; // FINDS[all]: stale-data factors
  }
  sink = result;
}

static void reused_while_mapped(int bug) {
  int *buffer = counting(N), last = 0;
#pragma omp target enter data map(to : buffer[0 : N])
#pragma omp target exit data map(release : buffer[0 : N]) if (!bug)
  // As `free` and `malloc` would, but surely at the same address.
  int *reborn = memset(buffer, 1, N * sizeof *buffer);
#pragma omp target map(to : reborn[0 : N]) map(from : last)
  last = reborn[N - 1] + 1; // FINDS[all]: stale-data reborn
#pragma omp target exit data map(release : buffer[0 : N])
  sink = last;
}

static void unset_from(int bug) {
  int *total = counting(N);
#pragma omp target data map(tofrom : total[0 : N]) if (!bug)
#pragma omp target teams distribute parallel for map(from : total[0 : N])
  for (int i = 0; i < N; i++)
    total[i] += 2; // FINDS[all]: uninitialized-read total
}

static void unset_after_partial_upload(int bug) {
  int *in = counting(N), out[N];
#pragma omp target data map(alloc : in[0 : N])
  {
#pragma omp target update to(in[0 : N - bug])
#pragma omp target teams distribute parallel for map(from : out)
    for (int i = 0; i < N; i++)
      out[i] = in[i]; // FINDS[all]: uninitialized-read in
  }
}

static void unset_in_block_copy(int bug) {
  int *source = counting(N), copy[N];
#pragma omp target data map(alloc : source[0 : N])
  {
#pragma omp target update to(source[0 : N - bug])
#pragma omp target map(from : copy)
    memcpy(copy, source, sizeof copy); // FINDS[all]: uninitialized-read source
  }
}

static void unset_in_branch_and_address(int bug) {
  int flag = 1, index = 2, table[4] = {0}, result = 0;
#pragma omp target data map(to : flag, index) if (!bug)
#pragma omp target map(alloc : flag, index) map(tofrom : table, result)
  {
    while (flag == 12345) // FINDS[all]: uninitialized-read flag
      __atomic_fetch_add(&result, 1, __ATOMIC_SEQ_CST);
    table[index & 3] = 1; // FINDS[all]: uninitialized-read index
  }
}

typedef struct {
  double cells[16];
} Row;

__attribute__((noinline)) static double cell_of(Row row, int index) {
  return row.cells[index];
}

// The call reads all of `rows[1]`, so what the kernel wrote there is not lost.
static void unset_in_argument(int bug) {
  Row rows[2] = {0}, blank[2] = {0};
  double sum = 0;
#pragma omp target data map(to : blank) if (!bug)
#pragma omp target map(to : rows) map(alloc : blank) map(sum)
  {
    rows[1].cells[bug] = 3;
    sum = cell_of(rows[1], bug);
    sum += cell_of(blank[1], bug); // FINDS[all]: uninitialized-read blank
  }
}

static void lost(int bug) {
  int *doubled = counting(N);
#pragma omp target data map(tofrom : doubled[0 : N]) if (!bug)
#pragma omp target teams distribute parallel for map(to : doubled[0 : N])
  for (int i = 0; i < N; i++)
    doubled[i] *= 2; // FINDS[all]: lost-result doubled
}

static void lost_under_outer_region(int bug) {
  double field[N] = {0};
#pragma omp target data map(to : field)
  {
#pragma omp target teams distribute parallel for map(tofrom : field)
    for (int i = 0; i < N; i++)
      field[i] = i + 0.5; // FINDS[all]: lost-result field
#pragma omp target update from(field[0 : bug ? N / 2 : N])
  }
}

static void clobbered(int bug) {
  int *most = counting(N);
  // FINDS[all]+1: clobbered-host-data most
#pragma omp target teams distribute parallel for map(from : most[0 : N])
  for (int i = 0; i < N - bug; i++)
    most[i] = 1;
}

typedef struct {
  int length;
  int *data;
} Vector;

static void shallow_copy(int bug) {
  Vector v = {N, counting(N)};
  int last = 0;
#pragma omp target data map(to : v)
#pragma omp target data map(to : v.data[0 : N]) if (!bug)
#pragma omp target map(from : last)
  last = v.data[v.length - 1]; // FINDS[all]: unmapped-pointer v
  sink = last;
}

static void pointer_never_mapped(int bug) {
  int *p = counting(N);
#pragma omp target data map(p[0 : N]) if (!bug)
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++)
    p[i] = 3; // FINDS[all]: unmapped-pointer p
}

static void skipped_updates(int bug) {
  int *absent = counting(N), *half = counting(N);
#pragma omp target data map(to : absent[0 : N]) if (!bug)
#pragma omp target data map(to : half[0 : bug ? N / 2 : N])
  {
#pragma omp target update to(absent[0 : N]) // FINDS[all]: skipped-update absent
#pragma omp target
    half[0] = 8;
#pragma omp target update from(half[0 : N]) // FINDS[all]: skipped-update half
  }
}

// The rest is correct either way.

typedef struct {
  char tag;
  double value;
  short count;
} Padded;

typedef struct {
  char tag;
  int value;
} Small;

typedef struct {
  unsigned low : 3, high : 5, wide : 12;
} Flags;

__attribute__((noinline)) static Small bumped(Small small) {
  small.value++;
  return small;
}

static void padding(int bug) {
  Padded made[N], copied[N];
  Small smalls[N], passed[N];
  Flags flags[N];
#pragma omp target data map(from : made, copied, smalls, passed, flags)
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) {
      made[i].tag = 'a', made[i].value = i, made[i].count = 2;
      smalls[i].tag = 'b', smalls[i].value = i;
      flags[i].low = 7, flags[i].high = i, flags[i].wide = 0;
    }
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) {
      Padded local = made[N - 1 - i];
      local.count += flags[i].high;
      copied[i] = i % 2 ? local : made[i];
      passed[i] = i % 2 ? smalls[i] : bumped(smalls[i]);
    }
  }
}

static void speculation(int bug) {
  int unset[4], beyond[N] = {0}, out[N], never = bug > 1;
#pragma omp target teams distribute parallel for map(alloc : unset)            \
    map(to : beyond[0 : 2]) map(from : out)
  for (int i = 0; i < N; i++) {
    out[i] = never ? unset[0] : 7;
    out[i] += i < 0 || never ? beyond[50] : 1;
    if (never && unset[1] > 0)
      out[i]++;
  }
}

static void changes_that_no_kernel_reads(int bug) {
  int *a = counting(N), sum = 0;
  char text[8] = "abcdefg";
#pragma omp target data map(to : a[0 : N], text)
  {
    a[N - 1] = -1, text[3] = 'X';
    a[0] = 77;
#pragma omp target map(tofrom : sum)
    {
      a[0] = 5;
      sum = text[2] + text[4];
    }
#pragma omp target map(tofrom : sum)
    for (int i = 0; i < N - 1; i++)
      sum += a[i];
  }
  sink = sum;
}

static void private_copies(int bug) {
  int last, seeds[4] = {1, 2, 3, 4};
#pragma omp target teams distribute parallel for lastprivate(last)             \
    firstprivate(seeds) map(from : last)
  for (int i = 0; i < N; i++)
    seeds[0] = i, last = seeds[0] + seeds[1];
  sink = last;
}

void sincos(double x, double *sine, double *cosine);

static void results_through_pointers(int bug) {
  double sines[N], cosines[N], wholes[N], sum = 0;
  int exponents[N];
#pragma omp target map(from : sines, cosines, wholes, exponents) map(sum)
  for (int i = 0; i < N; i++) {
    sincos(i, &sines[i], &cosines[i]);
    sum += modf(i / 3.0, &wholes[i]) + frexp(i, &exponents[i]);
  }
}

static void result_that_is_printed(int bug) {
  char text[8] = "abcdefg";
#pragma omp target map(to : text)
  {
    text[0] = 'A';
    printf("%s\n", text);
  }
}

static void scratch(int bug) {
  int *in = counting(N), *tmp = counting(N), *spare = counting(N), out[N];
#pragma omp target teams distribute parallel for map(from : out)               \
    map(to : in[0 : N], tmp[0 : N]) map(alloc : spare[0 : N])
  for (int i = 0; i < N; i++) {
    spare[i] = -i - 1; // NOTES[all]: lost-result spare
    tmp[i] = in[i] * in[i];
    out[i] = tmp[i] + 1;
  }
#pragma omp target enter data map(to : in[0 : N]) // NOTES[all]: still-mapped in
}

// The checker does not see this `free`, and must not take the old block's end for the new one's.
static void reuses_an_unseen_block(int bug) {
  void __libc_free(void *);
  enum { BYTES = 1000 };
  char *volatile old = malloc(BYTES - 15);
  __libc_free(old);
  char *volatile new = malloc(BYTES);
  char *bytes = memset(new, 1, BYTES);
  if (new != old)
    abort();
#pragma omp target map(bytes[0 : BYTES])
  bytes[BYTES - 1]++;
  sink = bytes[BYTES - 1];
}

MAIN({"all", stale_in_region}, {"all", stale_after_kernel_wrote},
     {"all", stale_globals}, {"all", reused_while_mapped}, {"all", unset_from},
     {"all", unset_after_partial_upload}, {"all", unset_in_branch_and_address},
     {"all", unset_in_block_copy}, {"all", stale_in_large_array},
     {"all", unset_in_argument}, {"all", lost}, {"all", lost_under_outer_region}, {"all", clobbered},
     {"all", shallow_copy}, {"all", pointer_never_mapped},
     {"all", skipped_updates}, {"all", padding}, {"all", speculation},
     {"all", changes_that_no_kernel_reads}, {"all", private_copies},
     {"all", results_through_pointers}, {"all", result_that_is_printed},
     {"all", scratch}, {"all", reuses_an_unseen_block})

// What kernels take from the C and C++ libraries: complex maths, wide atomics, local statics and
// containers.
// DEVICES: gpu
// FLAGS: -latomic
//
// RUN: values
//
// RUN: throw
// ARGS: throw
// STATUS: failure
// STDERR: a kernel threw `std::out_of_range`
#include "check.h"
#include <algorithm>
#include <assert.h>
#include <vector>

typedef _Complex double Wide;
typedef _Complex float Narrow;

#define UNARY(f) f(conj) f(cproj) f(csqrt) f(cexp) f(clog) f(csin) f(ccos) f(ctan) f(csinh) f(ccosh) \
  f(ctanh) f(casin) f(cacos) f(catan) f(casinh) f(cacosh) f(catanh) f(cabs) f(carg)
#define WIDE(name) *wide++ = __builtin_##name(z);
#define NARROW(name) *narrow++ = __builtin_##name##f(c);
enum { RESULTS = 22 };

#pragma omp begin declare target
static void evaluate(Wide z, Wide *wide, Narrow *narrow) {
  Narrow c = z;
  UNARY(WIDE)
  UNARY(NARROW)
  wide[0] = __builtin_cpow(z, z + 1), wide[1] = z * (z + 1), wide[2] = z / (z + 1);
  narrow[0] = __builtin_cpowf(c, c + 1), narrow[1] = c * (c + 1), narrow[2] = c / (c + 1);
}

struct Once {
  int value;
  Once(int *constructed) : value(42) { __atomic_fetch_add(constructed, 1, __ATOMIC_RELAXED); }
  ~Once() { value = 0; }
};

static int from_static(int *constructed) {
  static Once once(constructed);
  return once.value;
}
#pragma omp end declare target

static void complex_maths() {
  Wide z = {-0.75, 1.5}, got[RESULTS], want[RESULTS];
  Narrow got_narrow[RESULTS], want_narrow[RESULTS];
  evaluate(z, want, want_narrow);
#pragma omp target map(z, got, got_narrow)
  evaluate(z, got, got_narrow);
  for (int i = 0; i < RESULTS; i++) {
    CHECK(__builtin_cabs(got[i] - want[i]) < 1e-14 * __builtin_cabs(want[i]));
    CHECK(__builtin_cabsf(got_narrow[i] - want_narrow[i]) < 1e-6 * __builtin_cabsf(want_narrow[i]));
  }
}

static void wide_atomics() {
  Wide total = 0;
#pragma omp target teams distribute parallel for num_teams(3) thread_limit(70) map(total)
  for (int i = 1; i <= 300; i++) {
#pragma omp atomic
    total += Wide{1, double(i)};
  }
  CHECK(total == (Wide{300, 45150}));
}

static void objects(int index) {
  int constructed = 0, sum = 0;
#pragma omp target teams num_teams(5) map(constructed) reduction(+ : sum)
  sum += from_static(&constructed) / omp_get_num_teams();
  CHECK_EQ(constructed, 1);
  CHECK_EQ(sum, 40);

  char text[16] = "fer";
#pragma omp target map(sum, text)
  {
    std::vector<int> numbers;
    for (int i = 0; i < 10; i++)
      numbers.push_back(i * 7 % 10);
    std::reverse(numbers.begin(), numbers.end());
    sum = numbers.at(index);
    assert(strchr(strcat(text, "ry"), 'r') == text + 2 && !strchr(text, 'x') && strnlen(text, 4) == 4);
  }
  CHECK_EQ(sum, 3);
}

int main(int argc, char **argv) {
  complex_maths();
  wide_atomics();
  objects(run_is(argc, argv, "throw") ? 10 : 0);
  return check_status();
}

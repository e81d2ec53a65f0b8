// The same bugs behind classes, templates and system headers.
#include "scenarios.h"
#include <algorithm>
#include <vector>

struct Grid {
  int size = N;
  double *cells = new double[N]();

  double peak(int bug) {
    double peak = 0;
#pragma omp target data map(to : this[0 : 1], cells[0 : size])
    {
      cells[3] = 4;
#pragma omp target update to(cells[0 : size]) if (!bug)
#pragma omp target map(peak)
      for (int i = 0; i < size; i++)
        peak = std::max(peak, cells[i]); // FINDS[all]: stale-data cells
    }
    return peak;
  }
};

static void member(int bug) { sink = Grid().peak(bug); }

template <class Body> static void for_each(int count, Body body) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < count; i++)
    body(i);
}

static void captured_pointer(int bug) {
  std::vector<int> values(N);
  int *data = values.data();
#pragma omp target data map(data[0 : N]) use_device_ptr(data) if (!bug)
  for_each(N, [=](int i) { data[i] = i; }); // FINDS[all]: unmapped-pointer body
}

static void past_new(int bug) {
  int *cells = nullptr;
#pragma omp target map(cells)
  {
    cells = new int[5];
    cells[4 + bug] = 1; // FINDS[all]: out-of-bounds cells
  }
#pragma omp target map(cells)
  delete[] cells;
}

namespace constants {
struct Built {
  int value, *self;
  Built() : value(3), self(&value) {}
};
Built built;
#pragma omp declare target(built)
} // namespace constants

static void constructed_global(int bug) {
  int result = 0;
  constants::built.value += bug;
#pragma omp target map(result)
  result = *constants::built.self; // FINDS[all]: stale-data built
  sink = result;
}

MAIN({"all", member}, {"all", captured_pointer}, {"all", past_new},
     {"all", constructed_global})

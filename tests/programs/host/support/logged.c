// Makes the runtime log each kind of line. With the argument `threads`, many threads log at once.
// With `switch`, the program sets the flags itself; with `dump`, it asks for the table. With
// `members`, a region maps parts of a structure.
#include <check.h>
#include <ferry.h>

int global = 1;
#pragma omp declare target to(global)

// One variable, so that the order of addresses in tables is fixed.
static struct {
  int array[8], held, scalar;
} data;

static void each_kind_of_line(int dump) {
  int *array = data.array, *held = &data.held, *scalar = &data.scalar, step = 2;
#pragma omp target enter data map(to : array[0 : 8]) map(alloc : scalar[0 : 1])
#pragma omp target data map(ompx_hold, tofrom : held[0 : 1])
  {
#pragma omp target map(tofrom : array[2 : 2]) map(always, from : scalar[0 : 1])
    *scalar = array[2] + step + *held;
#pragma omp target update from(array[4 : 2]) to(global)
    if (dump)
      ompx_dump_mapping_tables();
  }
#pragma omp target exit data map(from : array[0 : 8]) map(delete : scalar[0 : 1])
#pragma omp target update to(array[0 : 1])
}

static void copy(int *value) {
#pragma omp target map(value[0 : 1])
  ++*value;
}

int main(int argc, char **argv) {
  if (run_is(argc, argv, "threads")) {
#pragma omp parallel num_threads(8)
    for (int i = 0, value = 0; i < 50; i++)
      copy(&value);
  } else if (run_is(argc, argv, "switch")) {
    for (int i = 0; i < 3; i++) {
      __tgt_set_info_flag(i == 1 ? FERRY_INFO_TRANSFERS : 0);
      copy(&data.scalar);
    }
  } else if (run_is(argc, argv, "members")) {
#pragma omp target map(to : data.held) map(from : data.scalar)
    data.scalar = data.held;
  } else {
    each_kind_of_line(run_is(argc, argv, "dump"));
  }
}

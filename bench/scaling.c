// The costs of overheads.c at other sizes. Prints `name<TAB>value`.
//
//   scaling mapper_deep N      nanoseconds per element of an array of N
//   scaling mapping_bytes N    resident bytes per live 64-byte mapping, its device copy included
//   scaling task_chain N       nanoseconds per task of `nowait_chain` if none offloads: libomp's share
#define main overheads_main
#include "overheads.c"
#undef main
#include "memory.h"

static double mapping_bytes(int count) {
  Small *pool = malloc(count * sizeof *pool);
  CHECK(pool != NULL);
  memset(pool, 1, count * sizeof *pool);
  long before = status_kib("VmRSS:");
  for (int i = 0; i < count; i++) {
    int *p = pool[i];
#pragma omp target enter data map(to : p[0 : LEN])
  }
  long after = status_kib("VmRSS:");
  CHECK(present(pool[0]) && present(pool[count - 1]));
  return (after - before) * 1024.0 / count;
}

// The same hidden helper tasks, whose regions stay on the host and never call the offloading runtime.
static double task_chain(int ops) {
  int count = 0;
  double start = now();
  for (int i = 0; i < ops; i++) {
#pragma omp target map(tofrom : count) depend(inout : count) nowait if (ops < 0)
    count += count == i;
  }
#pragma omp taskwait
  CHECK(count == ops);
  return (now() - start) / ops;
}

int main(int argc, char **argv) {
  CHECK(argc == 3);
  launch_empty(1);
  int count = atoi(argv[2]);
  if (strcmp(argv[1], "mapping_bytes") == 0)
    printf("mapping_bytes\t%.1f\n", mapping_bytes(count));
  else if (strcmp(argv[1], "task_chain") == 0)
    measure(&(struct Case){argv[1], task_chain, count, 0});
  else
    measure(&(struct Case){argv[1], find_case(argv[1])->run, count, 0});
}

// A region that a kernel reaches through a function pointer is nested like any other.
// DEVICES: nvptx amdgpu
#include <omp.h>

#include "check.h"

#pragma omp begin declare target
static int (*chosen)(void);

static int inner_level(void) {
  int level;
#pragma omp parallel num_threads(2)
#pragma omp masked
  level = omp_get_level();
  return level;
}
#pragma omp end declare target

int main(void) {
  int level = 0;
#pragma omp target
  chosen = inner_level;
#pragma omp target parallel num_threads(1) map(from : level)
  level = chosen();
  CHECK_EQ(level, 2);
  return check_status();
}

// The ways in which a program ends early.
#include "check.h"
#include <assert.h>
#include <signal.h>

int main(int argc, char **argv) {
  int absent[8] = {0}, x = 0;
#pragma omp target map(x)
  x = 1;
  if (run_is(argc, argv, "mapping")) {
#pragma omp target map(present, to : absent) map(x) // FINDS[mapping]: mapping-error absent
    x = absent[0];
  }
  if (run_is(argc, argv, "trap")) {
#pragma omp target map(x) // FINDS[trap]: fault -
    assert(x == 0);
  }
  if (run_is(argc, argv, "signal"))
    raise(SIGKILL);
  return !x;
}

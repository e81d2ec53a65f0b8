// Nothing makes the end of the data region wait for the kernel.
#include <stdlib.h>

int main(void) {
  int *p = calloc(1, sizeof *p);
#pragma omp parallel num_threads(2)
#pragma omp single
  {
    _Atomic int has_ended = 0;
#pragma omp task shared(has_ended) depend(out : p)
    while (!has_ended)
      ;
#pragma omp target data map(p[0 : 1])
    {
#pragma omp target nowait depend(in : p)
      *p = 1;
    }
    has_ended = 1;
#pragma omp taskwait
  }
}

// A section of a pointer member does not map the member.
#include <stdlib.h>

int main(int argc, char **argv) {
  struct {
    int *cells;
    long count, total;
  } grid = {calloc(4, sizeof(int)), 4};
  int is_null;
#pragma omp target data map(grid) if (*argv[1] == 't')
#pragma omp target data map(to : grid.cells[0 : 4], grid.count, grid.total)
#pragma omp target map(from : is_null)
  is_null = !grid.cells;
}

// A shared library with a constant.
const int table[] = {10, 20, 30};

int first_on_device(void) {
  int first;
#pragma omp target map(from : first) map(to : table)
  first = table[0];
  return first;
}

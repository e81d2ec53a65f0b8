// In a task, clang names a mapped global itself. The refusal has its C name, which is no C++ type.
int x[8];

int main(void) {
#pragma omp target map(x)
  for (int i = 0; i < 8; i++) {
#pragma omp task
    x[i] = i;
  }
  return x[7] != 7;
}

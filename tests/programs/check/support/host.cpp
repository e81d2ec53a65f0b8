// A stale read inside the standard library is the caller's. help.c explains the comments.
#include <numeric>
#include <vector>

int main() {
  std::vector<double> values(64);
  double *data = values.data(), sum = 0;
#pragma omp target data map(data[0 : 64])
  {
#pragma omp target
    data[9] = 2;
    // CURE data: => #pragma omp $1
    sum = std::accumulate(values.begin(), values.end(), 0.0); // FINDS[all]: stale-host-read data
  }
  return sum != 2;
}

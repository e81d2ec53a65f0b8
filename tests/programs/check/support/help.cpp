// A virtual call on an object that the host made. help.c explains the comments.
#pragma clang diagnostic ignored "-Wopenmp-mapping"

struct Law {
  virtual double f() const = 0;
};

struct Spring : Law {
  double k = 4;
  double f() const override { return -k; }
};

int main() {
  Spring spring;
  Law *p = &spring;
  double force = 0;
#pragma omp target data map(to : spring)
#pragma omp target map(from : force)
  force = p->f(); // FINDS[all]: unmapped-pointer spring CURE spring: p->f() => $2
  return force != -4;
}

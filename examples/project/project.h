// A program in three parts: main.c, a static library (fill.c) and a shared one (sum.c).

#pragma omp begin declare target
// Defined in fill.c, and called by a kernel in main.c.
double square(double x);
#pragma omp end declare target

// Sets the device's copy of `values` to 1, 2, 3, ...
void fill(double *values, int count);

// The sum of the device's copy of `values`.
double sum(const double *values, int count);

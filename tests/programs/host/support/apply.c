// A call through a pointer, in a file that knows of no `indirect` function.
#pragma omp begin declare target
int apply(int (*function)(int), int x) { return function(x); }
#pragma omp end declare target

// The example's solver.
// SOURCES: ../../../examples/jacobi.c
// OPT: -O0 -O3

// The benchmark's kernels check their own results.
// SOURCES: ../../../bench/kernels.c
// OPT: -O0 -O3
// ARGS: 11
// STDOUT: \Atriad\t.*\ndot\t.*\nrows\t.*\ndynamic\t.*\n\z

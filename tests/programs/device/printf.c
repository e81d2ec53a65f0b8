// A kernel's output is that of C's `printf`, in order with the host's.
// DEVICES: gpu
// OPT: -O0 -O2
//
// RUN: formats
//
// RUN: streams
// ARGS: streams
// STDOUT: \Aregion 1\nfputs\nfw\x00rite\n!\?function 2\n\z
// STDERR: \Ahost\nregion 1\nfputs\nfw\x00rite\n!\?function 2\nhost\n\z
//
// RUN: other-stream
// ARGS: file
// STDERR: warning: a kernel wrote to a stream other than .*\n.*help: .*\nnot lost$
//
// RUN: overflow
// ARGS: flood
// ENV: FERRY_PRINTF_BUFFER_SIZE=4K
// STDOUT: ^line 0$
// STDOUT: ^after$
// STDERR: \d+ lines were dropped\nhelp: set FERRY_PRINTF_BUFFER_SIZE
#include "check.h"

#define WRITE_TO(stream)                                                                           \
  fprintf(stream, "%s %zu\n", "region", sizeof(char));                                             \
  fputs("fputs\n", stream);                                                                        \
  written += fwrite("fw\0rite\n", 2, 4, stream) + fwrite("", 0, 5, stream);                        \
  written += fputc('!', stream) + putc('?', stream) + fflush(stream);

// A region captures the host's streams, whereas a function names the device's own.
static void from_function(void) {
  fprintf(stdout, "function %d\n", 2);
  fprintf(stderr, "function %d\n", 2);
}

static int streams(void) {
  int written = 0;
  fputs("host\n", stderr);
#pragma omp target map(written)
  {
    WRITE_TO(stdout)
    WRITE_TO(stderr)
    from_function();
  }
  fputs("host\n", stderr);
  CHECK_EQ(written, 2 * (4 + '!' + '?'));
  return check_status();
}

static int other_stream(void) {
  FILE *file = tmpfile();
#pragma omp target firstprivate(file)
  fputs("not lost\n", file);
  return fclose(file);
}

#define SIX(x) x, x + 1, x + 2, x + 3, x + 4, x + 5
#define SIX_FORMATS "%d %d %d %d %d %d,"

int main(int argc, char **argv) {
  if (run_is(argc, argv, "streams"))
    return streams();
  if (run_is(argc, argv, "file"))
    return other_stream();
  int lines = run_is(argc, argv, "flood") ? 1000 : 0;
  printf("before\n");
#pragma omp target
  {
    char unterminated[3] = {'a', 'b', 'c'};
    printf("%d %u %ld %llx %hhd|%5.2f %e %g\n", -1, 4000000000u, -5000000000L, 0xfeedfacecafeULL,
           (char)-3, 3.14159, 1e-300, 0.5f);
    printf("%c %s|%-6s|%.3s|%*d|%%\n", 'x', "text", "ab", unterminated, 4, 7);
    printf("%d %f %d %zu\n", 1, 2.0, 3, sizeof(double));
    printf("%hhd %hu %td %jd|%.*f|%*.*s|\n", 257, 65538, -3L, -4L, 1, 2.75, 4, 2, unterminated);
    printf(SIX_FORMATS SIX_FORMATS SIX_FORMATS SIX_FORMATS SIX_FORMATS SIX_FORMATS "%g\n", SIX(0),
           SIX(6), SIX(12), SIX(18), SIX(24), SIX(30), 0.25);
    putchar('>');
    puts("puts");
    for (int i = 0; i < lines; i++)
      printf("line %d\n", i);
  }
#pragma omp target parallel for ordered num_threads(3)
  for (int i = 0; i < 3; i++)
#pragma omp ordered
    printf("thread %d\n", omp_get_thread_num());
  printf("after\n");
}

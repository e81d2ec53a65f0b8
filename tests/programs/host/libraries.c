// Shared libraries with kernels come and go.
// DEVICES: host
// LIBRARY: support/counter.c
//
// RUN: reloading
// DEVICES: host amdgpu
// ARGS: reloading
//
// RUN: while-launching
// ARGS: while_launching
//
// RUN: many-cycles
// ARGS: many_cycles 1000
// ENV: TMPDIR=.
#include "support/host.h"
#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

static int cycles;

// Each load starts from the global's initial value, and sees what the program has mapped.
static void cycle(void) {
  void *library = dlopen("libcounter.so", RTLD_NOW);
  void (*add_count)(int *) = dlsym(library, "add_count");
  int sum = 0, *count = dlsym(library, "count");
#pragma omp target data map(sum)
  {
    add_count(&sum), add_count(&sum);
    CHECK(sum == 0 && is_present(count));
    dlclose(library);
    CHECK_EQ(device_value(&sum), 101 + 102);
  }
  CHECK(!is_present(count));
}

static void reloading(void) {
  for (int i = 0; i < 3; i++)
    cycle();
}

static void *launch_until(void *done) {
  for (int x = 1; !*(atomic_int *)done;) {
#pragma omp target data map(x)
    CHECK_EQ(device_value(&x), 1);
  }
  return NULL;
}

static void while_launching(void) {
  atomic_int done = 0;
  pthread_t thread;
  pthread_create(&thread, NULL, launch_until, &done);
  for (int i = 0; i < 50; i++)
    cycle();
  done = 1;
  pthread_join(thread, NULL);
}

static int entries_of(const char *folder) {
  int count = 0;
  DIR *listing = opendir(folder);
  while (readdir(listing))
    count++;
  closedir(listing);
  return count;
}

static int memory_mappings(void) {
  int count = 0;
  FILE *maps = fopen("/proc/self/maps", "r");
  for (int c; (c = getc(maps)) != EOF;)
    count += c == '\n';
  fclose(maps);
  return count;
}

// Nothing grows: not the heap, the address space, the open files or the temporary folder.
static void many_cycles(void) {
  int files = entries_of(".");
  for (int i = 0; i < cycles / 2; i++)
    cycle();
  int mappings = memory_mappings(), descriptors = entries_of("/proc/self/fd");
  long heap = mallinfo2().uordblks;
  for (int i = 0; i < cycles / 2; i++)
    cycle();
  CHECK_EQ(((long)mallinfo2().uordblks - heap) / (cycles / 2) / 16, 0);
  CHECK_EQ((memory_mappings() - mappings) / 4, 0);
  CHECK_EQ(entries_of("/proc/self/fd"), descriptors);
  CHECK_EQ(entries_of("."), files);
}

int main(int argc, char **argv) {
  cycles = argc > 2 ? atoi(argv[2]) : 0;
  SCENARIO(reloading);
  SCENARIO(while_launching);
  SCENARIO(many_cycles);
  return 2;
}

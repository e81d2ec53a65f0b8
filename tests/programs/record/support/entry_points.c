// Calls the runtime as LLVM 23's replay tool does.
//
//   entry_points DIRECTORY                                           records its own kernel
//   entry_points DIRECTORY IMAGE INPUT KERNEL TEAMS THREADS POINTER  replays that
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "check.h"

typedef struct {
  uint64_t reserved;
  uint16_t version, kind;
  uint32_t flags;
  void *address;
  const char *name;
  uint64_t size, data;
  void *contents;
} Entry;

typedef struct {
  char *start, *end;
  Entry *begin, *past;
} Image;

typedef struct {
  int32_t count;
  Image *images;
  Entry *begin, *past;
} Descriptor;

typedef struct {
  char *path;
  size_t length, capacity;
  char storage[128];
  uint64_t nanoseconds;
  void *allocation;
} Outcome;

void __tgt_register_lib(Descriptor *);
int __tgt_activate_record_replay(int64_t, uint64_t, void *, bool, bool, bool, const char *);
int __tgt_target_kernel_replay(void *, int64_t, void *, void *, void *, int64_t, Entry *, int32_t,
                               int64_t *, int64_t *, int32_t, int32_t, int32_t, uint32_t, uint64_t,
                               Outcome *);

enum { N = 500, ARENA = 1 << 20 };
static void *const BASE = (void *)0x200000000000;

int increment = 0;
#pragma omp declare target to(increment)

static char *slurp(const char *path, long *size) {
  char *bytes = malloc(ARENA);
  *size = fread(bytes, 1, ARENA, fopen(path, "rb"));
  return bytes;
}

static void record(const char *directory) {
  CHECK_EQ(__tgt_activate_record_replay(0, ARENA, BASE, true, true, true, directory), 0);
  int values[N] = {0};
  increment = 7;
#pragma omp target update to(increment)
#pragma omp target teams distribute parallel for map(values)
  for (int i = 0; i < N; i++)
    values[i] += i + increment;
}

static void replay(char **words) {
  long image_size, input_size;
  char *code = slurp(words[2], &image_size), *input = slurp(words[3], &input_size);
  int recorded_increment = 7;
  Entry entries[] = {{0, 1, 1, 0, (void *)1, words[4]},
                     {0, 1, 1, 0, (void *)2, "increment", sizeof(int), 0, &recorded_increment}};
  Image image = {code, code + image_size, entries, entries + 2};
  __tgt_register_lib(&(Descriptor){1, &image, entries, entries + 2});
  CHECK_EQ(__tgt_activate_record_replay(0, ARENA, BASE, false, true, false, words[1]), 0);

  int64_t arguments[] = {-1, atoll(words[7])}, offsets[] = {0, 0};
  Outcome outcome = {outcome.storage, 0, sizeof outcome.storage};
  for (int repetition = 0; repetition < 2; repetition++)
    CHECK_EQ(__tgt_target_kernel_replay(NULL, 0, entries[0].address, input, outcome.allocation,
                                        input_size, entries + 1, 1, arguments, offsets, 2,
                                        atoi(words[5]), atoi(words[6]), 0, N, &outcome),
             0);
  CHECK(outcome.nanoseconds > 0 && outcome.allocation == BASE);
  printf("%.*s\n", (int)outcome.length, outcome.path);
  if (outcome.path != outcome.storage)
    free(outcome.path);
}

int main(int count, char **words) {
  count == 2 ? record(words[1]) : replay(words);
  return check_status();
}

// Each scenario has a bug if `bug` is set, and is its own correct twin if not.
// A comment `FINDS[run]: kind variable` marks the line of each finding. Any text
// after `HELP` is part of its help.
#pragma once
#include <string.h>

enum { N = 100 };

// Keeps a host value alive.
static volatile double sink;

typedef struct {
  const char *run;
  void (*body)(int bug);
} Scenario;

// The arguments are a run's name, and `bug` or `twin`.
static int play(const Scenario *scenarios, int count, char **argv) {
  for (int i = 0; i < count; i++)
    if (strcmp(scenarios[i].run, argv[1]) == 0)
      scenarios[i].body(strcmp(argv[2], "bug") == 0);
  return 0;
}

#define MAIN(...)                                                              \
  int main(int argc, char **argv) {                                            \
    static const Scenario all[] = {__VA_ARGS__};                               \
    return argc == 3 ? play(all, sizeof all / sizeof *all, argv) : 2;          \
  }

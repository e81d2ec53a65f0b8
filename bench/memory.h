// The memory that this process uses, as the kernel counts it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A line of /proc/self/status, such as "VmRSS:".
static long status_kib(const char *label) {
  FILE *status = fopen("/proc/self/status", "r");
  char line[256];
  while (status && fgets(line, sizeof line, status))
    if (strncmp(line, label, strlen(label)) == 0) {
      fclose(status);
      return atol(line + strlen(label));
    }
  fprintf(stderr, "/proc/self/status has no %s\n", label);
  exit(1);
}

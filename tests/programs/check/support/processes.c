// Loses one result, and then forks, or replaces itself by a run that loses none.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int a[4] = {0}, unset[4], sums[2], is_second = strcmp(argv[1], "second") == 0;
#pragma omp target map(to : a)
  a[1] = !is_second;
  if (strcmp(argv[1], "exec") == 0)
    execl(argv[0], argv[0], "second", NULL);
  if (strcmp(argv[1], "fork") == 0) {
    int status;
    if (fork() == 0)
      exit(0);
    wait(&status);
    printf("child %d\n", status);
  }
  // One mistake on two lines.
  if (strcmp(argv[1], "lines") == 0) {
#pragma omp target map(alloc : unset) map(from : sums)
    {
      sums[0] = unset[0] + 1;
      sums[1] = unset[3] * 3;
    }
  }
}

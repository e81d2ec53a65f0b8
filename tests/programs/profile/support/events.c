// Work whose events are known exactly, for the tests of OMPT and of the timeline.
#include <omp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { N = 512, ROUNDS = 25 };

int tool_steer(int how);

static void add_one(int *data) {
#pragma omp target map(data[0 : N])
  data[0]++;
}

// One of each directive and routine.
static void sequence(void) {
  int a[N] = {0}, b[2 * N] = {0}, c[3 * N], small[4] = {1}, *p = a;
#pragma omp target map(tofrom : a) map(to : b) map(from : c)
  c[0] = ++a[0] + b[0];
#pragma omp target teams num_teams(2) map(tofrom : a, b) firstprivate(small)
  if (omp_get_team_num() == 0)
    a[0] += small[0], b[0]++;
#pragma omp target data map(to : a) map(from : b) map(alloc : c)
  {
#pragma omp target
    b[0] = p[0] + c[0];
#pragma omp target update from(b) to(a[0 : 8])
  }
#pragma omp target enter data map(to : a, b)
#pragma omp target map(always, from : a) nowait
  a[0]++;
#pragma omp taskwait
#pragma omp target exit data map(delete : a) map(from : b)
  CHECK_EQ(a[0], 3);

  int host = omp_get_initial_device();
  char *first = omp_target_alloc(sizeof a, 0), *second = omp_target_alloc(sizeof b, 0);
  omp_target_memcpy(first, a, sizeof a, 0, 0, 0, host);
  omp_target_memset(first, 0, 16, 0);
  omp_target_memcpy(b, first, sizeof a, 0, 0, host, 0);
  omp_target_associate_ptr(b, second, sizeof b, 0, 0);
  omp_target_disassociate_ptr(b, 0);
  omp_target_free(first, 0);
  omp_target_free(second, 0);
}

// 100 kernels, each with one allocation, one copy each way and one free. Then one more copy to
// memory of its own.
static void threads(void) {
#pragma omp parallel num_threads(2)
  {
    int own[N] = {0}, deferred[ROUNDS][N] = {{0}};
    CHECK_EQ(omp_get_num_threads(), 2);
    for (int round = 0; round < ROUNDS; round++) {
      int *row = deferred[round];
#pragma omp target map(row[0 : N]) nowait
      row[0]++;
      add_one(own);
    }
#pragma omp taskwait
    CHECK(own[0] == ROUNDS && deferred[ROUNDS - 1][0] == 1);
  }
  int source[N] = {0};
  void *block = omp_target_alloc(sizeof source, 0);
  omp_target_memcpy_async(block, source, sizeof source, 0, 0, 0, omp_get_initial_device(), 0, NULL);
#pragma omp taskwait
  omp_target_free(block, 0);
}

static void steered(void) {
  int data[N] = {0};
  add_one(data);
  CHECK_EQ(tool_steer(1), 1);
  add_one(data);
  CHECK_EQ(tool_steer(0), 1);
  add_one(data);
  CHECK_EQ(tool_steer(2), 2);
  add_one(data);
}

static void repeat(int count) {
  int data[N] = {0};
  for (int i = 0; i < count; i++)
    add_one(data);
  CHECK_EQ(data[0], count);
}

// The parent's timeline is long enough to have a thread of its own, which the child lacks.
static void forked(void) {
  repeat(2000);
  pid_t child = fork();
  repeat(child ? 1 : 5);
  int status = 0;
  CHECK(!child || (waitpid(child, &status, 0) == child && status == 0));
}

int main(int count, char **words) {
  const char *mode = words[1];
  if (!strcmp(mode, "sequence"))
    sequence();
  else if (!strcmp(mode, "threads"))
    threads();
  else if (!strcmp(mode, "steered"))
    steered();
  else if (!strcmp(mode, "fork"))
    forked();
  else
    repeat(atoi(mode));
  if (count > 2)
    raise(atoi(words[2]));
}

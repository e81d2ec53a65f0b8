// The runtime at the edges of a process's life, where LLVM 22 crashes or hangs. A race is run many
// times, each in a new process.
// DEVICES: host nvptx
//
// RUN: before-and-after-main
// ARGS: before_and_after_main
// HARDWARE: no
// STDOUT: \Aconstructor: 1\natexit: 2\ndestructor: 3\n\z
//
// RUN: exit-with-work-in-flight
// ARGS: repeat exit_with_work_in_flight
//
// RUN: exit-while-launching
// ARGS: repeat exit_while_launching
//
// RUN: exit-without-offloading-in-child
// ARGS: exit_without_offloading_in_child
//
// RUN: fork-when-idle
// ARGS: fork_when_idle
// HARDWARE: no
//
// With its helper threads, libomp itself would hang in the child.
// RUN: nowait-across-fork
// ARGS: nowait_across_fork
// HARDWARE: no
// ENV: LIBOMP_USE_HIDDEN_HELPER_TASK=0
//
// RUN: fork-while-launching
// ARGS: fork_while_launching
// STDERR-NOT: panicked
#include "support/host.h"
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { REPEATS = 15, HANG_SECONDS = 60 };

extern char **environ;
static atomic_int launches;
static int launch_at_the_edges, steps;

static int increment(int value) {
  int data[16] = {value};
#pragma omp target map(data)
  data[0] += !omp_is_initial_device();
  return data[0];
}

static void step(const char *when) {
  if (launch_at_the_edges)
    printf("%s: %d\n", when, steps = increment(steps));
}

static void at_exit(void) { step("atexit"); }

__attribute__((constructor)) static void before_main(int argc, char **argv) {
  launch_at_the_edges = run_is(argc, argv, "before_and_after_main");
  step("constructor");
}

__attribute__((destructor)) static void after_main(void) { step("destructor"); }

static void before_and_after_main(void) { atexit(at_exit); }

static void *launch_for_ever(void *unused) {
  for (;; launches++)
    if (increment(1) != 2)
      _exit(3);
}

static void start_launching(void) {
  pthread_t thread;
  for (int i = 0; i < 2; i++)
    pthread_create(&thread, NULL, launch_for_ever, NULL);
  while (launches < 10)
    usleep(100);
}

static void exit_while_launching(void) { start_launching(); }

static void exit_with_work_in_flight(void) {
  static int data[32][1024];
  increment(0);
  for (int i = 0; i < 32; i++) {
    int *row = data[i];
#pragma omp target map(row[0 : 1024]) nowait
    for (int k = 0; k < 20000; k++)
      ((volatile int *)row)[k % 1024]++;
  }
  exit(0);
}

static int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

// On a real GPU the child has no driver, and what the parent loaded is the parent's to end.
static void exit_without_offloading_in_child(void) {
  int x = increment(0);
  pid_t child = fork();
  if (child == 0)
    exit(0);
  CHECK_EQ(status_of(child), 0);
  CHECK_EQ(increment(x), 2);
}

static void fork_when_idle(void) {
  int x = increment(0);
#pragma omp target enter data map(to : x)
  pid_t child = fork();
  if (child == 0) {
    alarm(HANG_SECONDS);
    set_device_value(&x, device_value(&x) + 1);
    exit(device_value(&x) != 2);
  }
  CHECK_EQ(status_of(child), 0);
  CHECK_EQ(device_value(&x), 1);
}

static void nowait_across_fork(void) {
  int x = 0;
  for (int generation = 1; generation <= 2; generation++) {
#pragma omp target map(x) nowait
    x++;
#pragma omp taskwait
    CHECK_EQ(x, generation);
    pid_t child = generation == 1 ? fork() : 0;
    if (child != 0) {
      CHECK_EQ(status_of(child), 0);
      return;
    }
    alarm(HANG_SECONDS);
  }
}

// The child works, or says why it cannot. It neither hangs nor crashes.
static void fork_while_launching(void) {
  // With the queue that this leaves, a child gets as far as the launch.
  increment(0);
  start_launching();
  for (int i = 0; i < REPEATS; i++) {
    FILE *messages = tmpfile();
    pid_t child = fork();
    if (child == 0) {
      alarm(HANG_SECONDS);
      dup2(fileno(messages), STDERR_FILENO);
      _exit(increment(1) != 2);
    }
    int status = status_of(child);
    char text[1024] = "";
    pread(fileno(messages), text, sizeof text - 1, 0);
    int refused = (WIFEXITED(status) || WTERMSIG(status) == SIGABRT) && strstr(text, "fork");
    CHECK_EQ(refused ? 0 : status, 0);
    fclose(messages);
  }
}

int main(int argc, char **argv) {
  alarm(HANG_SECONDS);
  SCENARIO(before_and_after_main);
  SCENARIO(exit_with_work_in_flight);
  SCENARIO(exit_while_launching);
  SCENARIO(exit_without_offloading_in_child);
  SCENARIO(fork_when_idle);
  SCENARIO(nowait_across_fork);
  SCENARIO(fork_while_launching);
  for (int i = 0; i < REPEATS && !check_status(); i++) {
    pid_t child;
    CHECK_EQ(posix_spawn(&child, "/proc/self/exe", NULL, NULL, argv + 1, environ), 0);
    CHECK_EQ(status_of(child), 0);
  }
  return check_status();
}

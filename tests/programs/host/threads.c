// 64 threads share the runtime from its first use, and lose no update.
// DEVICES: host nvptx
#include "support/host.h"
#include <pthread.h>

enum { THREADS = 64, ROUNDS = 40, LENGTH = 64 };

static pthread_barrier_t together;
static int own[THREADS][LENGTH], table[LENGTH], total, slots[THREADS];

// The table is mapped by whoever comes first and unmapped by whoever leaves last, again and again.
// Nobody may see it before its copy has arrived.
static void disjoint_and_read_only_data(int *mine) {
  for (int round = 0; round < ROUNDS; round++) {
#pragma omp target map(mine[0 : LENGTH]) map(to : table)
    for (int i = 0; i < LENGTH; i++)
      mine[i] += table[i];
  }
}

static void shared_data(int *slot) {
#pragma omp target enter data map(to : total, slots)
  pthread_barrier_wait(&together);
  for (int round = 0; round < ROUNDS; round++) {
    ++*slot;
#pragma omp target update to(slot[0 : 1])
#pragma omp target map(total, slot[0 : 1])
    {
#pragma omp atomic
      total += *slot;
    }
  }
#pragma omp target exit data map(from : total, slots)
}

static void own_allocations(int id) {
  int device = omp_get_default_device(), host = omp_get_initial_device();
  for (int round = 0, back; round < ROUNDS; round++) {
    int *memory = omp_target_alloc(4 << round % 8, device);
    omp_target_memcpy(memory, &id, sizeof id, 0, 0, device, host);
    sched_yield();
    omp_target_memcpy(&back, memory, sizeof id, 0, 0, host, device);
    CHECK_EQ(back, id);
    omp_target_free(memory, device);
  }
}

static void *work(void *argument) {
  int id = (long)argument;
  pthread_barrier_wait(&together);
  disjoint_and_read_only_data(own[id]);
  shared_data(&slots[id]);
  own_allocations(id);
  return NULL;
}

int main(void) {
  pthread_t threads[THREADS];
  for (int i = 0; i < LENGTH; i++)
    table[i] = i + 1;
  pthread_barrier_init(&together, NULL, THREADS);
  for (long id = 0; id < THREADS; id++)
    pthread_create(&threads[id], NULL, work, (void *)id);
  int wrong = 0;
  for (int id = 0; id < THREADS; id++)
    pthread_join(threads[id], NULL);
  for (int id = 0; id < THREADS; id++)
    for (int i = 0; i < LENGTH; i++)
      wrong += own[id][i] != ROUNDS * (i + 1) || slots[id] != ROUNDS || is_present(&own[id][i]);
  CHECK_EQ(wrong, 0);
  CHECK_EQ(total, THREADS * ROUNDS * (ROUNDS + 1) / 2);
  CHECK(!is_present(table) && !is_present(&total) && !is_present(slots));
  return check_status();
}

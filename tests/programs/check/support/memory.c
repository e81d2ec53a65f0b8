// Bugs with device memory and barriers.
#include "scenarios.h"
#include <omp.h>
#include <ompx.h>
#include <stdlib.h>

static void around_sections(int bug) {
  int *whole = calloc(3 * N, sizeof *whole), sum = 0;
  char bytes[7] = {0};
#pragma omp target teams distribute parallel for map(whole[0 : N])
  for (int i = 0; i < N + bug; i++)
    whole[i] = i; // FINDS[all]: out-of-bounds whole
#pragma omp target map(to : whole[N + 1 : N], bytes) map(tofrom : sum)
  {
    sum += whole[N + 1 - bug]; // FINDS[all]: out-of-bounds whole
    sum += bytes[6 + bug];     // FINDS[all]: out-of-bounds bytes
  }
  sink = sum;
}

double table[N];
#pragma omp declare target(table)

static void past_global(int bug) {
#pragma omp target
  table[N - 1 + bug] = 1; // FINDS[all]: out-of-bounds table
}

static void past_allocation(int bug) {
  int device = omp_get_default_device(), host[N + 1] = {0};
  int *block = omp_target_alloc(N * sizeof *block, device);
#pragma omp target is_device_ptr(block)
  block[-bug] = 1; // FINDS[all]: out-of-bounds block
  // FINDS[all]+1: out-of-bounds block
  omp_target_memcpy(block, host, (N + bug) * sizeof *block, 0, 0, device,
                    omp_get_initial_device());
  omp_target_free(block, device);
}

static void past_shared(int bug) {
  int out[2][32];
#pragma omp target teams num_teams(2) thread_limit(32) map(from : out)
  {
    int tile[32], local[32];
#pragma omp allocate(tile) allocator(omp_pteam_mem_alloc)
#pragma omp parallel for
    for (int i = 0; i < 32; i++) {
      tile[i + bug] = i;  // FINDS[all]: out-of-bounds tile
      local[i - bug] = i; // FINDS[all]: out-of-bounds local
    }
#pragma omp parallel for
    for (int i = 0; i < 32; i++)
      out[omp_get_team_num()][i] = tile[31 - i] + local[31 - i];
  }
}

// Carried out, this would overwrite the kernel's return address.
static void fill_past_local(int bug) {
  int first = 0;
#pragma omp target map(first)
  {
    char buffer[64];
    memset(buffer, 1, 64 + 2000 * bug); // FINDS[all]: out-of-bounds -
    first = ((volatile char *)buffer)[first];
  }
}

void *llvm_omp_target_dynamic_shared_alloc(void);

static void past_dynamic_shared(int bug) {
#pragma omp target teams num_teams(1) ompx_dyn_cgroup_mem(64)
  {
    volatile int *scratch = llvm_omp_target_dynamic_shared_alloc();
    scratch[15 + bug] = 1; // FINDS[all]: out-of-bounds scratch
  }
}

static void explicit_frees(int bug) {
  int device = omp_get_default_device(), value = 0;
  int *early = omp_target_alloc(sizeof *early, device);
#pragma omp target is_device_ptr(early)
  *early = 3;
  if (bug)
    omp_target_free(early, device);
  int *next = omp_target_alloc(sizeof *next, device);
#pragma omp target is_device_ptr(early) map(from : value)
  value = *early + 1;             // FINDS[all]: use-after-free early
  omp_target_free(early, device); // FINDS[all]: double-free early
  omp_target_free(next, device);
  sink = value;
}

static void pointer_outlives_mapping(int bug) {
  int kept[N] = {0}, *pointer;
#pragma omp target data map(kept) if (!bug)
  {
#pragma omp target data map(kept) use_device_addr(kept)
    pointer = kept;
#pragma omp target is_device_ptr(pointer)
    pointer[1] = 1; // FINDS[all]: use-after-free kept
  }
}

static void device_heap(int bug) {
  int *heap = 0, sum = 0;
#pragma omp target data map(heap)
  {
#pragma omp target map(heap)
    heap = malloc(10 * sizeof *heap);
#pragma omp target map(heap, sum)
    {
      volatile int *cells = heap;
      cells[9 + bug] = 1;    // FINDS[all]: out-of-bounds heap
      sum += cells[9 - bug]; // FINDS[all]: uninitialized-read heap
      if (bug)
        free(heap);
    }
#pragma omp target map(heap, sum)
    {
      sum += heap[9]; // FINDS[all]: use-after-free heap
      free(heap);     // FINDS[all]: double-free heap
    }
  }
  sink = sum;
}

static void different_barriers(int bug) {
  int out[128] = {0};
#pragma omp target parallel map(out) thread_limit(64)
  {
    int thread = omp_get_thread_num();
    if (thread < 32 || !bug) {
      out[thread] = 1;
#pragma omp barrier // FINDS[all]: divergent-barrier -
      out[64 + thread] = __atomic_load_n(&out[63 - thread], __ATOMIC_RELAXED) < 0;
    } else {
      __atomic_store_n(&out[thread], 2, __ATOMIC_RELAXED);
#pragma omp barrier
      __atomic_fetch_add(&out[thread], 1, __ATOMIC_RELAXED);
    }
  }
}

static void barrier_in_branch(int bug) {
  int out[128] = {0};
#pragma omp target parallel map(out) thread_limit(64)
  if (omp_get_thread_num() < 5 || !bug) {
    out[omp_get_thread_num()] = 1;
#pragma omp barrier // FINDS[all]: divergent-barrier -
    out[64 + omp_get_thread_num()] = out[0] < 0;
  }
}

static void bare_kernel(int bug) {
  int all[2][128] = {0};
#pragma omp target teams ompx_bare num_teams(2) thread_limit(64) map(all)
  {
    int thread = ompx_thread_id_x(), *out = all[ompx_block_id_x()];
    if (thread % 2) {
      out[thread] = 1;
      if (bug)
        ompx_sync_block_acq_rel(); // FINDS[all]+6: divergent-barrier -
      else
        ompx_sync_block_divergent(ompx_acq_rel);
      out[64 + thread] = out[1] < 0;
    } else if (bug) {
      out[thread] = 2;
      ompx_sync_block_acq_rel();
      __atomic_fetch_add(&out[0], out[1], __ATOMIC_RELAXED);
    } else {
      ompx_sync_block_divergent(ompx_acq_rel);
      __atomic_fetch_or(&out[thread], 1, __ATOMIC_RELAXED);
    }
  }
}

// A bare kernel leaves its variables on the stack.
static void foreign_stack(int bug) {
  int *pointers[2], out[2], spare[2] = {0};
#pragma omp target teams ompx_bare num_teams(1) thread_limit(2) map(alloc : pointers) map(from : out) map(spare)
  {
    int thread = ompx_thread_id_x(), own = thread;
    pointers[thread] = bug ? &own : &spare[thread];
    ompx_sync_block_acq_rel();
    int *other = pointers[1 - thread];
    out[thread] = *other; // FINDS[all]: private-access other
    ompx_sync_block_acq_rel();
    out[thread] += *pointers[thread];
  }
}

// These end the program, and must be reported all the same.

static void barrier_of_a_region(int bug) {
  int out[24] = {0};
#pragma omp target teams num_teams(1) map(out)
  {
    out[0] = 1;
#pragma omp parallel num_threads(24)
    if (omp_get_thread_num() != 3 || !bug) {
#pragma omp barrier // FINDS[deadlock]: divergent-barrier -
      out[omp_get_thread_num()] = 2;
    }
  }
}

static void wild_pointer(int bug) {
  int value = 1, *wild = bug ? (int *)0x7e0000000000 : &value;
#pragma omp target data map(wild[0 : 1]) if (!bug)
#pragma omp target map(value)
  value += *wild; // FINDS[crash]: unmapped-pointer wild
}

MAIN({"all", foreign_stack}, {"all", around_sections}, {"all", past_global}, {"all", past_allocation},
     {"all", past_shared}, {"all", fill_past_local}, {"all", past_dynamic_shared},
     {"all", explicit_frees}, {"all", pointer_outlives_mapping},
     {"all", device_heap}, {"all", different_barriers},
     {"all", barrier_in_branch}, {"all", bare_kernel},
     {"deadlock", barrier_of_a_region}, {"crash", wild_pointer})

// The heap, allocators, C++ objects, dynamic shared memory and the kernel language of `ompx.h`.
// DEVICES: gpu
// FLAGS: -fopenmp-version=52 -fopenmp-extensions
// ENV: LIBOMPTARGET_HEAP_SIZE=1048576
#include "check.h"
#include <assert.h>
#include <ompx.h>

#pragma omp begin declare target
struct Shape {
  virtual int area() const = 0;
  virtual ~Shape() {}
};

struct Square : Shape {
  int side, *destroyed;
  Square(int side, int *destroyed) : side(side), destroyed(destroyed) {}
  int area() const override { return side * side; }
  ~Square() override { __atomic_fetch_add(destroyed, 1, __ATOMIC_RELAXED); }
};

struct alignas(256) Wide {
  char byte;
};

struct Table {
  int *cells;
  Table() : cells(new int[4]{1, 2, 3, 4}) {}
  ~Table() { delete[] cells; }
};
static Table table;

static bool is_aligned(const volatile void *pointer, size_t bytes) {
  return pointer && (size_t)pointer % bytes == 0;
}
#pragma omp end declare target

// In all, this takes the heap's size thirty times over, so `free` has to work.
static void heap() {
  int intact = 0;
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(64) reduction(+ : intact)
  for (int i = 0; i < 20000; i++) {
    size_t bytes = 1 + i * 7919 % 3000;
    volatile unsigned char *block = (unsigned char *)malloc(bytes);
    assert(is_aligned(block, 16));
    block[0] = block[bytes - 1] = i;
    // Lets other threads allocate meanwhile.
    __atomic_load_n(&table.cells[0], __ATOMIC_RELAXED);
    intact += block[0] == (i & 255) && block[bytes - 1] == (i & 255);
    free((void *)block);
  }
  CHECK_EQ(intact, 20000);

#pragma omp target
  {
    void *volatile too_large = malloc(64 << 20), *volatile absurd = malloc(-1);
    assert(!too_large && !absurd);
    volatile char *most = (char *)calloc(700, 1024);
    assert(most && most[700 * 1024 - 1] == 0);
    free((void *)most);
    free(nullptr);
  }
}

static void allocators() {
#pragma omp target
  {
    omp_alloctrait_t traits[] = {
        {omp_atk_alignment, 128}, {omp_atk_pool_size, 1000}, {omp_atk_fallback, omp_atv_null_fb}};
    omp_allocator_handle_t pool = omp_init_allocator(omp_default_mem_space, 3, traits);
    omp_allocator_handle_t elastic = omp_init_allocator(omp_default_mem_space, 2, traits);
    char *first = (char *)omp_calloc(60, 10, pool);
    assert(is_aligned(first, 128) && first[599] == 0 && !omp_alloc(600, pool));
    first[10] = 'k';
    char *moved = (char *)omp_realloc(first, 20, omp_null_allocator, omp_null_allocator);
    assert(is_aligned(moved, 128) && moved[10] == 'k');
    omp_set_default_allocator(pool);
    void *second = omp_aligned_alloc(512, 600);
    assert(omp_get_default_allocator() == pool && is_aligned(second, 512) && !omp_alloc(600));
    void *spilled = omp_alloc(5000, elastic);
    assert(is_aligned(spilled, 128) && !omp_alloc(0, elastic));
    omp_free(moved), omp_free(second), omp_free(spilled);
    omp_destroy_allocator(pool), omp_destroy_allocator(elastic);
  }
}

static void objects() {
  int areas = 0, destroyed = 0, cell = 0;
#pragma omp target parallel for map(destroyed, cell) reduction(+ : areas)
  for (int side = 1; side <= 10; side++) {
    Shape *volatile shape = new Square(side, &destroyed);
    areas += shape->area();
    delete shape;
    Wide *volatile wide = new Wide;
    assert(is_aligned(wide, 256));
    delete wide;
    if (side == 1)
      cell = table.cells[3];
  }
  CHECK_EQ(areas, 385);
  CHECK_EQ(destroyed, 10);
  CHECK_EQ(cell, 4);
}

static void strings() {
  char text[16] = "ferry", copy[16];
  int bytes = 5;
#pragma omp target map(text, copy)
  {
    strncpy(copy, text, sizeof copy);
    assert(strlen(copy) == bytes && copy[15] == 0 && strcmp(copy, text) == 0);
    memmove(copy + 1, copy, bytes);
    assert(memcmp(copy, text, bytes) > 0 && strncmp(copy + 1, text, bytes) == 0);
  }
  CHECK_EQ(strcmp(copy, "fferry"), 0);
}

static void bare_kernel() {
  int mirrored[2][64], sums[2];
#pragma omp target teams ompx_bare num_teams(2) thread_limit(64) ompx_dyn_cgroup_mem(64 * sizeof(int))
  {
    int *shared = (int *)llvm_omp_target_dynamic_shared_alloc();
    int thread = ompx::thread_id_x(), block = ompx::block_id_x();
    assert(ompx::block_dim_x() == 64 && ompx::grid_dim_x() == 2 && ompx::grid_dim_y() == 1);
    shared[thread] = 100 * block + thread;
    ompx::sync_block();
    mirrored[block][thread] = shared[63 - thread];
    assert(__builtin_popcount(ompx::ballot_sync(-1, thread % 4 == 0)) == 8);
    double sum = thread;
    for (int distance = 8; distance > 0; distance /= 2)
      sum += ompx::shfl_down_sync(-1, sum, distance, 16);
    if (thread == 16)
      sums[block] = sum;
  }
  CHECK_EQ(mirrored[1][3], 160);
  CHECK_EQ(sums[1], 376);
}

#pragma omp begin declare target indirect
int twice(int x) { return 2 * x; }
#pragma omp end declare target
#pragma omp begin declare target
extern "C" void *__llvm_omp_indirect_call_lookup(void *);
#pragma omp end declare target
#pragma omp begin declare variant match(device = {kind(cpu)})
extern "C" void *__llvm_omp_indirect_call_lookup(void *function) { return function; }
#pragma omp end declare variant

// clang 22 makes the table, but leaves the look-up to the program.
static void indirect_call() {
  void *function = (void *)twice;
  int result = 0;
#pragma omp target firstprivate(function) map(result)
  result = ((int (*)(int))__llvm_omp_indirect_call_lookup(function))(21);
  CHECK_EQ(result, 42);
}

int main() {
  heap();
  allocators();
  objects();
  strings();
  bare_kernel();
  indirect_call();
  return check_status();
}

// Four shapes of call graph, of which only CHAIN has a stack of known size.
int first(int depth);
int (*volatile pointer)(int) = first;

static int second(int depth) {
#if defined(CIRCLE)
  return first(depth - 1) + 1;
#elif defined(ARRAY)
  volatile char local[9500];
  local[depth] = 1;
  return first(depth - local[1]) + 1;
#elif defined(POINTER)
  return pointer(depth - 1) + 1;
#else
  return depth;
#endif
}

int first(int depth) { return depth > 0 ? second(depth) + 1 : 0; }

__attribute__((nvptx_kernel)) void start(int *depth) { *depth = first(*depth); }

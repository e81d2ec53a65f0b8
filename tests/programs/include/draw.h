// Seeded random choices for test programs, with a bias towards the values where code breaks.
#ifndef DRAW_H
#define DRAW_H

static unsigned long long draw_state = 0x2545f4914f6cdd1d;

// A number from 0 to `bound` - 1.
static inline int draw(int bound) {
  draw_state = draw_state * 6364136223846793005 + 1442695040888963407;
  return (draw_state >> 33) % bound;
}

// A number from 1 to `most`; every other one is within 1 of a multiple of 32.
static inline int draw_size(int most) {
  int size = draw(2) ? 1 + draw(most) : 32 * draw(most / 32 + 1) + draw(3) - 1;
  return size < 1 ? 1 : size > most ? most : size;
}

#endif

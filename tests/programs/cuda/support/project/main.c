#include <stdio.h>

int reversed_first(void);

int main(void) { printf("first: %d\n", reversed_first()); }

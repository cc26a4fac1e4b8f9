// An overflow of `buffer` must reach the guard before any other local.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef ALIGNMENT
#define ALIGNMENT 1
#endif

struct Record {
  short key;
  char name[2];
};

long *count_address;

void __stack_chk_fail(void) {
  printf("overflow detected, count = %ld\ndone\n", *count_address);
  exit(0);
}

__attribute__((noinline, weak)) void escape(void *pointer) {}

__attribute__((noinline, weak)) void overflow(char *buffer, struct Record *record, long *count) {
  printf("%d %d\n", buffer > (char *)record, (char *)record > (char *)count);
  count_address = count;
  memset(buffer, 0x55, 24);
}

int main(void) {
  long count = 7;
  struct Record record;
  _Alignas(ALIGNMENT) volatile char buffer[8];
  buffer[0] = buffer[1] = buffer[2] = buffer[3] = buffer[4] = buffer[5] = 1;
  // Stack colouring merges these two slots.
  { int first; escape(&first); }
  { int second; escape(&second); }
#ifdef LARGE_FRAME
  char large[5000];
  escape(large);
#endif
  overflow((char *)buffer, &record, &count);
}

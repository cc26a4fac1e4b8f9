// Calls that must keep distinct return addresses, as a sanitizer's reports must.
#include <stdio.h>

void *return_address;
volatile int counter;

__attribute__((noinline, weak)) void report(void) { return_address = __builtin_return_address(0); }

__attribute__((noinline, weak)) void *select_call(int selector) {
  if (selector == 1) {
    counter += 3;
    __attribute__((nomerge)) report();
  } else if (selector == 2) {
    counter ^= 5;
    __attribute__((nomerge)) report();
  } else if (selector == 3) {
    __attribute__((nomerge)) __builtin_trap();
  }
  return return_address;
}

int main(void) { printf("%d\ndone\n", select_call(1) != select_call(2)); }

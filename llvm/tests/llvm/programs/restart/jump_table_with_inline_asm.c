// AArch64 does not compress the jump table of a function with inline assembly.
#include <stdio.h>

#define CASE(value) case value: printf("%d\n", value * count);

int main(int count, char **arguments) {
  __asm__ volatile("nop");
  switch (count) {
    CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7)
    CASE(8) CASE(9) CASE(10) CASE(11) CASE(12) CASE(13) CASE(14) CASE(15)
  }
  puts("done");
}

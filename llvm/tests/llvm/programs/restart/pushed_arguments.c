// Calls with stack arguments, which x86-64 pushes from registers, immediates and memory.
#include <stdio.h>

long values[4] = {10, 20, 30, 40};

__attribute__((noinline, weak)) long sum(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
  return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i;
}

__attribute__((noinline, weak)) long push_from_memory(long *pointer) {
  return sum(1, 2, 3, 4, 5, 6, 7, 8, *pointer) + 1;
}

int main(int count, char **arguments) {
  volatile long local = 5;
  long total = sum(1, 2, 3, 4, 5, 6, count, 1000, local);
  printf("%d %d %d %d %d %ld %ld %ld\n", count, count, count, count, count, total, push_from_memory(values), local);
  puts("done");
}

// Throws through frames whose live values exceed the callee-saved registers, and leaves blocks by `asm goto`.
#include <stdio.h>

#if defined(__x86_64__)
#define JUMP "jmp %l1"
#elif defined(__aarch64__)
#define JUMP "b %l1"
#else
#define JUMP "j %l1"
#endif

#define FOR_VALUES(X) X(a) X(b) X(c) X(d) X(e) X(f) X(g) X(h) X(i) X(j) X(k) X(l) X(m) X(n)
#define DECLARE(name) unsigned long name = hash_value(sum++);
#define ACCUMULATE(name) sum = sum * 3 + name;

struct Guard {
  unsigned long value;
  ~Guard() { printf("%lu\n", value); }
};

__attribute__((noinline)) unsigned long hash_value(unsigned long value) { return value * 2654435761u >> 7; }

__attribute__((noinline)) unsigned long hash_or_throw(unsigned long value) {
  Guard guard{value};
  if (value % 3 == 0)
    throw int(value % 100);
  return hash_value(value);
}

__attribute__((noinline)) unsigned long catch_in_loop(unsigned long sum) {
  FOR_VALUES(DECLARE)
  double scale = sum;
  for (int round = 0; round < 20; round++)
    try {
      a = hash_or_throw(b + round);
      scale = scale / 2 + a % 8;
      c = hash_or_throw(a + d);
    } catch (int code) {
      sum += code + (unsigned long)scale;
      FOR_VALUES(ACCUMULATE)
    }
  return sum + a + c;
}

__attribute__((noinline)) unsigned long jump_from_assembly(unsigned long sum) {
  FOR_VALUES(DECLARE)
  asm goto("" : : "r"(a) : : target);
  sum = hash_value(c);
  if (sum & 1)
    asm goto(JUMP : : "r"(sum) : : target);
  return sum + d;
target:
  FOR_VALUES(ACCUMULATE)
  return sum;
}

int main() {
  for (unsigned long seed = 0; seed < 8; seed++)
    printf("%lu %lu\n", catch_in_loop(seed), jump_from_assembly(seed));
  puts("done");
}

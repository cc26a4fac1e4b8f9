// Each function presses on one kind of register or constraint, and prints what it computed.
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#define KEEP __attribute__((noinline))
#define EIGHT(X, p) X(p##0) X(p##1) X(p##2) X(p##3) X(p##4) X(p##5) X(p##6) X(p##7)
#define MANY(X) EIGHT(X, 1) EIGHT(X, 2) EIGHT(X, 3) EIGHT(X, 4) EIGHT(X, 5)

volatile uint64_t seed = 0x9e3779b97f4a7c15;

KEEP uint64_t next(void) { return seed = seed * 6364136223846793005 + 1442695040888963407; }

// More words than any machine has registers, alive across a jump table and calls.
KEEP uint64_t words(int rounds) {
#define DECLARE(n) uint32_t w##n = next() >> 20;
  MANY(DECLARE)
  uint64_t sum = 0;
  for (int round = 0; round < rounds; round++) {
    switch (next() >> 61) {
    case 0: w10 += w27 >> (w31 & 7); break;
    case 1: w11 = w12 < w45 ? w13 : w56; // fall through
    case 2: w20 ^= w21 / (w22 | 1); break;
    case 3: w33 = (uint8_t)(w34 >> 8) + (int8_t)w35; break;
    case 4: w40 = 0; continue;
    case 6: sum += (unsigned __int128)sum * w57 >> 64; break;
    }
#define STIR(n) w##n += sum, sum = sum * 3 + w##n;
    EIGHT(STIR, 2)
  }
  MANY(STIR)
  return sum;
}

KEEP double reals(int rounds) {
#define REAL(n) double r##n = next() % 1000 * 0.25;
  EIGHT(REAL, 1) EIGHT(REAL, 2) EIGHT(REAL, 3)
  float sum = 0;
  for (int round = 0; round < rounds; round++) {
    if (round % 3 == 0)
      sum += next() % 16;
#define BLEND(n) r##n = r##n * 0.5 + sum, sum = r##n > 99.5 ? sum * 0.5f : sum + 1.5f;
    EIGHT(BLEND, 1) EIGHT(BLEND, 2) EIGHT(BLEND, 3)
  }
  return sum + r10 + r37;
}

KEEP long double long_reals(int rounds) {
#define LONG_REAL(n) long double l##n = next() % 100 / 7.0L;
  EIGHT(LONG_REAL, 1)
  long double sum = 1;
  for (int round = 0; round < rounds; round++) {
#define AVERAGE(n) l##n = (l##n + sum) / 2, sum += l##n > 9 ? -1 : 1;
    EIGHT(AVERAGE, 1)
    sum += next() & 1;
  }
  return sum * l13;
}

typedef uint32_t Vector __attribute__((vector_size(32)));

KEEP uint32_t vectors(int rounds) {
#define VECTOR(n) Vector v##n = (Vector){1, 2, 3, 4, 5, 6, 7, n} * (uint32_t)next();
  EIGHT(VECTOR, 1) EIGHT(VECTOR, 2) EIGHT(VECTOR, 3)
  Vector sum = {0};
  for (int round = 0; round < rounds; round++) {
#define SHUFFLE(n) v##n += sum >> 3, sum ^= v##n & (Vector)(v##n > sum);
    EIGHT(SHUFFLE, 1) EIGHT(SHUFFLE, 2) EIGHT(SHUFFLE, 3)
    if (round & 1)
      sum[2] += next();
  }
  return sum[0] + sum[2] + sum[7];
}

// Interleaved loads and stores, which AArch64 does with register tuples.
KEEP void channels(uint8_t *restrict out, const uint8_t *restrict in, int pixels) {
  for (int at = 0; at < pixels * 3; at += 3)
    out[at] = in[at + 2] + in[at + 1], out[at + 1] = in[at] ^ 85, out[at + 2] = in[at + 1] - in[at];
}

// A frame with a variable size and extra alignment reserves frame and base pointers.
KEEP uint64_t awkward_frame(int pixels) {
  _Alignas(64) uint8_t out[300];
  uint8_t in[pixels * 3];
  for (int at = 0; at < pixels * 3; at++)
    in[at] = next() >> 56;
  EIGHT(DECLARE, 1)
  channels(out, in, pixels);
  uint64_t sum = out[5] + out[pixels * 3 - 1] + (uintptr_t)out % 64;
  EIGHT(STIR, 1)
  return sum;
}

KEEP uint64_t stack_arguments(int count, long a, long b, long c, long d, long e, long f, long g, long h, long i, ...) {
  va_list rest;
  va_start(rest, i);
  uint64_t sum = 0;
  while (count--)
    sum = sum * a + va_arg(rest, double) + b * c - (d ^ e) + (next() & f) + g * h - i, sum %= 1000003;
  va_end(rest);
  return sum;
}

static jmp_buf escape;

KEEP void leave(int code) { longjmp(escape, code); }

// The values from before setjmp must outlast the spills that come after it.
KEEP uint64_t returns_twice(void) {
  EIGHT(DECLARE, 1) EIGHT(DECLARE, 2)
  if (setjmp(escape)) {
    uint64_t sum = 0;
#define ADD(n) sum = sum * 5 + w##n;
    EIGHT(ADD, 1) EIGHT(ADD, 2)
    return sum;
  }
  EIGHT(DECLARE, 3) EIGHT(DECLARE, 4)
  uint64_t sum = next();
  EIGHT(STIR, 3) EIGHT(STIR, 4)
  leave(sum | 1);
  return 0;
}

KEEP uint64_t assembly(uint64_t a, uint64_t b) {
  uint64_t early = b;
  __asm__("" : "+r"(a) : "r"(b));
#ifdef __x86_64__
  __asm__("lea 1(%2), %0; xchg %h1, %b1; add %2, %0; xor %%ebx, %%ebx" : "=&r"(early), "+Q"(a) : "r"(b) : "rbx", "cc");
#endif
  return (next() & a) + early + b;
}

KEEP uint64_t threaded(int steps) {
  static const void *const labels[] = {&&add, &&twist, &&call};
  EIGHT(DECLARE, 1) EIGHT(DECLARE, 2)
  uint64_t sum = 1;
#define DISPATCH if (steps-- == 0) goto out; goto *labels[sum % 3];
  DISPATCH
add: EIGHT(STIR, 1) DISPATCH
twist: EIGHT(STIR, 2) DISPATCH
call: sum += next() >> 9; DISPATCH
out: return sum + w10 + w27;
}

int main(void) {
  printf("%lx\n", words(200));
  printf("%.6f\n", reals(50));
  printf("%.6Lf\n", long_reals(20));
  printf("%x\n", vectors(30));
  printf("%lx\n", awkward_frame(90 + seed % 2));
  printf("%lx\n", stack_arguments(3, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1.5, 2.5, 3.5));
  printf("%lx\n", returns_twice());
  printf("%lx\n", assembly(seed, 77));
  printf("%lx\n", threaded(100));
  puts("done");
}

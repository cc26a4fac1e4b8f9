// A frame too large for one addressing mode, so that LLVM addresses small locals from a shared base register.
#include <stdio.h>

__attribute__((noinline, weak)) long sum_fields(char *flag, long *first, int *second, char *tag, long *third,
                                                char *buffer) {
  buffer[0] = 1;
  return *flag + *first * 10 + *second * 100 + *tag * 1000 + *third * 10000;
}

#define DEFINE_FUNCTION(name, alignment)                                                                     \
  __attribute__((noinline)) void name(int seed) {                                                            \
    char flag = seed;                                                                                        \
    _Alignas(alignment) long first = seed + 1;                                                               \
    int second = seed + 2;                                                                                   \
    char tag = seed + 3;                                                                                     \
    long third = seed + 4;                                                                                   \
    char buffer[70000];                                                                                      \
    buffer[0] = 0;                                                                                           \
    printf("%ld\n", sum_fields(&flag, &first, &second, &tag, &third, buffer));                               \
  }

DEFINE_FUNCTION(print_aligned_8, 8)
DEFINE_FUNCTION(print_aligned_16, 16)
DEFINE_FUNCTION(print_aligned_64, 64)

int main(int argument_count, char **arguments) {
  print_aligned_8(argument_count);
  print_aligned_16(argument_count);
  print_aligned_64(argument_count);
  puts("done");
}

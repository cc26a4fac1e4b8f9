// Library calls that the machine outliner shares at -Oz.
#include <stdio.h>

volatile long double v = 3;
#define DEFINE_FUNCTION(name) \
  __attribute__((noinline)) long double name(long double x) { return (x + v) * (x - v) + v / x + x; }
DEFINE_FUNCTION(f1) DEFINE_FUNCTION(f2) DEFINE_FUNCTION(f3) DEFINE_FUNCTION(f4)

int main(void) { printf("%Lf\ndone\n", f1(1) + f2(2) + f3(3) + f4(4)); }

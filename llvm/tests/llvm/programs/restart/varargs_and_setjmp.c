// SystemZ's range of saved argument registers, and AArch64's BTI after a call that returns twice.
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

jmp_buf jump_buffer;

__attribute__((noinline, weak)) double sum(int count, long scale, double start, ...) {
  va_list list;
  va_start(list, start);
  while (count--) {
    start += scale * va_arg(list, long);
    start += va_arg(list, double);
  }
  va_end(list);
  return start;
}

int main(void) {
  if (!setjmp(jump_buffer)) longjmp(jump_buffer, 1);
  printf("%f\ndone\n", sum(5, 3, 0.5, 1L, 1.5, 2L, 2.5, 3L, 3.5, 4L, 4.5, 5L, 5.5));
}

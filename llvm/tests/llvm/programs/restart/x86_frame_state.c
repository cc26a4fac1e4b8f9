// Functions whose prologue depends on X86MachineFunctionInfo or on a flag of MachineFrameInfo.
#include <stdio.h>

void *jump_buffer[5];

__attribute__((noinline, weak)) void escape(void *first, void *second) {}
__attribute__((noinline, weak)) void jump_back(void) { __builtin_longjmp(jump_buffer, 1); }
__attribute__((noinline, weak, preserve_none)) void clobber_base_pointer(void) {
  __asm__ volatile("xorl %%ebx, %%ebx" ::: "rbx");
}

// Reading the flags pushes them, so the locals cannot be in the red zone.
__attribute__((noinline, weak)) long read_flags(long value) {
  volatile long local = value;
  volatile long flags = __builtin_ia32_readeflags_u64();
  return local;
}

__attribute__((noinline, weak)) int call_with_base_pointer(int size) {
  char dynamic[size];
  _Alignas(64) volatile int aligned = 11;
  escape(dynamic, (void *)&aligned);
  clobber_base_pointer();
  return aligned;
}

__attribute__((noinline, weak)) int set_jump_with_base_pointer(int size) {
  char dynamic[size];
  _Alignas(64) volatile int aligned = 13;
  escape(dynamic, (void *)&aligned);
  if (!__builtin_setjmp(jump_buffer)) jump_back();
  return aligned;
}

int main(void) {
  printf("%ld %d %d\ndone\n", read_flags(7), call_with_base_pointer(100), set_jump_with_base_pointer(100));
}

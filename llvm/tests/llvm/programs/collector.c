// A moving collector for x86-64. It finds the operands of the program's only statepoint through the stack
// map, prints the deoptimization values, and adds 1000 to each pointer.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { INDIRECT = 3, CAPACITY = 64 };

struct Location {
  uint8_t kind, reserved;
  uint16_t size, dwarf_register, padding;
  int32_t offset;
};

const uint8_t *get_stack_map(void);
void relocate_pointers(uint64_t *values);

// Passes the callee-saved registers to `collect`, in an array indexed by DWARF number, and reloads them.
__attribute__((naked)) void poll_runtime(void) {
  __asm__("sub $136, %rsp; mov %rbx, 24(%rsp); mov %rbp, 48(%rsp); lea 144(%rsp), %rax; mov %rax, 56(%rsp)\n"
          "mov %r12, 96(%rsp); mov %r13, 104(%rsp); mov %r14, 112(%rsp); mov %r15, 120(%rsp)\n"
          "mov %rsp, %rdi; call collect\n"
          "mov 96(%rsp), %r12; mov 104(%rsp), %r13; mov 112(%rsp), %r14; mov 120(%rsp), %r15\n"
          "mov 24(%rsp), %rbx; mov 48(%rsp), %rbp; add $136, %rsp; ret");
}

static void *get_address(const struct Location *location, uint64_t *registers) {
  uint64_t *reg = &registers[location->dwarf_register];
  return location->kind == INDIRECT ? (void *)(*reg + location->offset) : reg;
}

void collect(uint64_t *registers) {
  // The header and one function take 40 bytes. The first three locations are constants.
  const uint8_t *record = get_stack_map() + 40;
  const struct Location *locations = (const struct Location *)(record + 16);
  int location_count = *(const uint16_t *)(record + 14), first_pointer = 3 + locations[2].offset;
  for (int index = 3; index < first_pointer; index++) {
    uint32_t value;
    memcpy(&value, get_address(&locations[index], registers), sizeof value);
    printf("%u ", value);
  }
  // Each pointer has a base and a derived location, which are the same here.
  for (int index = first_pointer; index < location_count; index += 2)
    *(uint64_t *)get_address(&locations[index], registers) += 1000;
}

int main(void) {
  uint64_t values[CAPACITY];
  for (int index = 0; index < CAPACITY; index++)
    values[index] = index;
  relocate_pointers(values);
  for (int index = 0; index < CAPACITY; index++)
    printf("%lu ", values[index]);
  puts("done");
}

/* A register-based bytecode interpreter: one hot dispatch loop, with calls on its slow paths. */
#include "prelude.h"

enum Op { CONST, MOVE, ADD, SUB, MUL, DIV, MOD, AND, XOR, SHIFT, ADDI, LESS, EQUAL, JUMP, JUMP_IF, LOOP,
          GET, SET, SUM, CALL, RETURN, PRINT, HALT };

typedef struct { u8 op, a, b; signed char c; } Instruction;
typedef struct { const Instruction *resume; i64 *base; } Frame;
typedef struct {
    i64 stack[512], heap[256];
    Frame frames[64];
    u64 steps, collections, faults;
    int fuel;
} Machine;

__attribute__((noinline)) i64 fault(Machine *vm, const char *what, long where) {
    if (vm->faults++ < 2) printf("%s at %ld\n", what, where);
    return 0;
}

__attribute__((noinline)) int collect(Machine *vm, const i64 *top) {
    u64 marks = 0;
    for (const i64 *slot = vm->stack; slot < top; slot++) marks |= 1ull << (*slot & 63);
    vm->collections += marks % 7;
    return 1000;
}

i64 interpret(Machine *vm, const Instruction *code, const i64 *constants, u32 heap_size) {
    const Instruction *pc = code;
    i64 *base = vm->stack, *heap = vm->heap;
    Frame *frame = vm->frames;
    u64 steps = 0, trace = 0, taken = 0;
    int fuel = vm->fuel;
    for (;;) {
        Instruction i = *pc++;
        i64 *a = base + i.a, b = base[i.b];
        steps++;
        switch (i.op) {
        case CONST: *a = constants[i.b]; break;
        case MOVE: *a = b; break;
        case ADD: *a = (u64)b + base[i.c]; break;
        case SUB: *a = (u64)b - base[i.c]; break;
        case MUL: *a = (u64)b * base[i.c]; break;
        case DIV: *a = base[i.c] > 0 ? b / base[i.c] : fault(vm, "division", pc - code); break;
        case MOD: *a = base[i.c] > 0 ? b % base[i.c] : fault(vm, "remainder", pc - code); break;
        case AND: *a = b & base[i.c]; break;
        case XOR: *a = b ^ base[i.c]; break;
        case SHIFT: *a = i.c < 0 ? (u64)b >> (-i.c & 63) : (u64)b << (i.c & 63); break;
        case ADDI: *a = b + i.c; break;
        case LESS: *a = b < base[i.c]; break;
        case EQUAL: *a = b == base[i.c]; break;
        case JUMP: pc += i.c; break;
        case JUMP_IF:
            trace = trace * 3 + (b != 0);
            if (b) pc += i.c, taken++;
            break;
        case LOOP:
            if (++*a < b) pc += i.c;
            if (--fuel < 0) fuel = collect(vm, base + 8);
            break;
        case GET: *a = (u64)b < heap_size ? heap[b] : fault(vm, "read", pc - code); break;
        case SET:
            if ((u64)b < heap_size) heap[b] = *a;
            else fault(vm, "write", pc - code);
            break;
        case SUM: {
            u64 sum = 0, mixed = trace;
            for (u32 at = 0; at < heap_size && at < b; at++) sum += heap[at] ^ mixed, mixed = mixed * 5 + sum;
            *a = sum >> 20;
            break;
        }
        case CALL:
            if (frame == vm->frames + 63) return fault(vm, "overflow", pc - code);
            *frame++ = (Frame){pc, base};
            base = a;
            pc = code + i.b;
            break;
        case RETURN:
            base[0] = b;
            frame--;
            pc = frame->resume;
            base = frame->base;
            break;
        case PRINT: printf("%lld after %llu steps\n", b, steps); break;
        default:
            vm->steps += steps + taken;
            vm->fuel = fuel;
            return b ^ (trace & 0xffff);
        }
    }
}

/* Fills the heap from a recursive Fibonacci function, then folds it. */
static const Instruction PROGRAM[] = {
    {CONST, 0, 0}, {CONST, 1, 1}, {CONST, 2, 2},
    {MOD, 4, 0, 2}, {CALL, 4, 16}, {MUL, 4, 4, 0}, {SHIFT, 3, 4, -3}, {XOR, 4, 4, 3}, {SET, 4, 0},
    {LOOP, 0, 1, -7},
    {SUM, 3, 1}, {PRINT, 0, 3}, {GET, 4, 2}, {DIV, 3, 3, 4}, {GET, 4, 1}, {HALT, 0, 3},
    {CONST, 1, 3}, {LESS, 1, 0, 1}, {JUMP_IF, 0, 1, 5},
    {ADDI, 2, 0, -1}, {CALL, 2, 16}, {ADDI, 3, 0, -2}, {CALL, 3, 16}, {ADD, 0, 2, 3}, {RETURN, 0, 0},
};

int main(void) {
    static Machine vm;
    static const i64 constants[] = {0, 256, 17, 2};
    i64 result = interpret(&vm, PROGRAM, constants, 256);
    printf("result %lld, %llu steps, %llu marks\n", result, vm.steps, vm.collections);
    return 0;
}

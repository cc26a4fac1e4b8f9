// Groups of up to eight vector registers, masks and segment tuples, more than fit at once.
#include <riscv_vector.h>
#include <stdint.h>
#include <stdio.h>

#define KEEP __attribute__((noinline))

int32_t data[512];

KEEP void disturb(int round) { data[round] += 7; }

KEEP void groups(size_t length) {
  size_t vl = __riscv_vsetvl_e32m8(length);
#define LOAD(n) vint32m8_t g##n = __riscv_vle32_v_i32m8(data + 32 * n, vl);
  LOAD(0) LOAD(1) LOAD(2) LOAD(3) LOAD(4) LOAD(5)
  for (int round = 0; round < 5; round++) {
    vbool4_t less = __riscv_vmslt_vv_i32m8_b4(g0, g1, vl);
    g2 = __riscv_vadd_vv_i32m8_mu(less, g2, g3, g4, vl);
    g0 = __riscv_vxor_vv_i32m8(g5, g2, vl);
    g5 = __riscv_vwadd_vv_i32m8(__riscv_vncvt_x_x_w_i16m4(g1, vl), __riscv_vncvt_x_x_w_i16m4(g0, vl), vl);
  }
  __riscv_vse32_v_i32m8(data, __riscv_vsub_vv_i32m8(__riscv_vadd_vv_i32m8(g0, g5, vl), g2, vl), vl);
}

KEEP void segments(size_t length) {
  size_t vl = __riscv_vsetvl_e32m2(length);
  vint32m2x3_t first = __riscv_vlseg3e32_v_i32m2x3(data, vl), second = __riscv_vlseg3e32_v_i32m2x3(data + 99, vl);
  for (int round = 0; round < 4; round++) {
    vint32m2_t sum = __riscv_vadd_vv_i32m2(__riscv_vget_v_i32m2x3_i32m2(first, 0), __riscv_vget_v_i32m2x3_i32m2(second, 2), vl);
    second = __riscv_vset_v_i32m2_i32m2x3(second, 1, __riscv_vget_v_i32m2x3_i32m2(first, 2));
    first = __riscv_vset_v_i32m2_i32m2x3(first, 2, sum);
    if (round & 1)
      disturb(round);
    __riscv_vsseg3e32_v_i32m2x3(data + 200 + round, second, vl);
  }
  __riscv_vsseg3e32_v_i32m2x3(data + 300, first, vl);
}

int main(void) {
  for (int at = 0; at < 512; at++)
    data[at] = at * 2654435761u >> 18;
  groups(32);
  segments(8);
  uint32_t hash = 0;
  for (int at = 0; at < 512; at++)
    hash = hash * 31 + data[at];
  printf("%x\ndone\n", hash);
}

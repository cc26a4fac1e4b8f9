// A function that receives a parameter in a vector register.
#include <riscv_vector.h>

vint32m1_t double_elements(vint32m1_t elements) { return __riscv_vadd(elements, elements, 4); }

// Blocks that are left before their ends, with more values alive than there are callee-saved registers.
long work(long);
struct Guard {
  long held;
  ~Guard();
};

#define TWELVE(X) X(a) X(b) X(c) X(d) X(e) X(f) X(g) X(h) X(i) X(j) X(k) X(l)
#define DECLARE(name) long name = work(sum++);
#define STIR(name) sum = sum * 3 + name;

long catches(long sum) {
  Guard guard{sum};
  TWELVE(DECLARE)
  for (int round = 0; round < 9; round++)
    try {
      a = work(b);
      c = work(a + d);
    } catch (int code) {
      sum += code;
      TWELVE(STIR)
    }
  return sum + a + c;
}

long jumps(long sum) {
  TWELVE(DECLARE)
  asm goto("" : : "r"(a), "r"(b) : : away);
  sum = work(c);
  asm goto("" : : "r"(sum) : : away);
  return sum + d;
away:
  TWELVE(STIR)
  return sum;
}

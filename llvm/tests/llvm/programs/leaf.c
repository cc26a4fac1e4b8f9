// A function that calls nothing and has a stack object, but need save no register.
int pick(int index) {
  volatile int table[4] = {2, 3, 5, 7};
  return table[index & 3];
}

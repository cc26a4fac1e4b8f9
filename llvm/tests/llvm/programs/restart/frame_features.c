// Functions that are refused under one compiler option each.
void escape(void *, void *);

void allocate_dynamically(int size) {
  char dynamic[size];
  escape(dynamic, 0);
}

void take_stack_argument(long a, long b, long c, long d, long e, long f, long on_stack) {
  long first = on_stack, second = a;
  escape(&first, &second);
}

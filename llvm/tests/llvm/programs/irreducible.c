// A loop with three headers.
int draw(int);

void run_states(int start) {
  if (start == 1)
    goto second;
  if (start == 2)
    goto third;
first:
  if (draw(1))
    goto third;
  if (draw(2))
    return;
second:
  if (draw(3))
    goto third;
  if (!draw(4))
    goto first;
  while (draw(5)) {
  }
third:
  if (draw(6))
    goto first;
  if (draw(7))
    goto second;
}

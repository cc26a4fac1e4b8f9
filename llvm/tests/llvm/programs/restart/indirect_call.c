// An indirect call, which goes through a thunk with -mretpoline or -mlvi-cfi.
#include <stdio.h>

int (*volatile callback)(const char *) = puts;

int main(void) { return callback("done") < 0; }

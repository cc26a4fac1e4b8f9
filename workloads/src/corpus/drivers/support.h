/* Pseudorandom numbers, checks and hashing for the C drivers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned next_random(void) {
    static unsigned state = 2463534242u;
    state = state * 1664525u + 1013904223u;
    return state >> 8;
}

static void require(int condition, const char *what) {
    if (condition) return;
    printf("failed: %s\n", what);
    exit(1);
}

static unsigned hash_bytes(const unsigned char *bytes, size_t size) {
    unsigned hash = 0;
    for (size_t index = 0; index < size; index++) hash = hash * 33 + bytes[index];
    return hash;
}

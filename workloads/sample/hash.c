/* Hash and cipher rounds: long blocks with more live integers than registers. */
#include "prelude.h"

static inline u32 rotate32(u32 x, int by) { return x << by | x >> (32 - by); }
static inline u64 rotate64(u64 x, int by) { return x << by | x >> (64 - by); }

#define QUARTER(a, b, c, d)                                                              \
    x[a] += x[b], x[d] = rotate32(x[d] ^ x[a], 16), x[c] += x[d], x[b] = rotate32(x[b] ^ x[c], 12), \
    x[a] += x[b], x[d] = rotate32(x[d] ^ x[a], 8), x[c] += x[d], x[b] = rotate32(x[b] ^ x[c], 7)

/* Add-rotate-xor rounds over sixteen words, by columns and then by diagonals. */
__attribute__((noinline)) void stream_block(u32 *restrict out, const u32 *restrict in, int rounds) {
    u32 x[16];
    for (int i = 0; i < 16; i++) x[i] = in[i];
    for (int round = 0; round < rounds; round += 2) {
        QUARTER(0, 4, 8, 12), QUARTER(1, 5, 9, 13), QUARTER(2, 6, 10, 14), QUARTER(3, 7, 11, 15);
        QUARTER(0, 5, 10, 15), QUARTER(1, 6, 11, 12), QUARTER(2, 7, 8, 13), QUARTER(3, 4, 9, 14);
    }
    for (int i = 0; i < 16; i++) out[i] = x[i] + in[i];
}

/* A compression function with eight chaining words and a rolling message schedule. */
__attribute__((noinline)) void compress(u32 state[8], u32 w[16], int rounds) {
    u32 a = state[0], b = state[1], c = state[2], d = state[3];
    u32 e = state[4], f = state[5], g = state[6], h = state[7], constant = 0x9e3779b9;
#pragma clang loop unroll_count(2)
    for (int t = 0; t < rounds; t++) {
        u32 near = w[(t + 14) & 15], far = w[(t + 1) & 15];
        u32 word = w[t & 15] += w[(t + 9) & 15] + (rotate32(near, 15) ^ near >> 10) + (rotate32(far, 25) ^ far >> 3);
        u32 choice = h + (rotate32(e, 26) ^ rotate32(e, 7)) + ((e & f) ^ (~e & g)) + constant + word;
        u32 majority = (rotate32(a, 30) ^ rotate32(a, 10)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + choice, d = c, c = b, b = a, a = choice + majority;
        constant = constant * 5 + 0x7f4a7c15;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

/* Multiply-and-rotate lanes, whose wide constants are cheaper to remake than to spill. */
__attribute__((noinline)) u64 stripes(const u32 *words, int count, u64 seed) {
    static const u64 odd[6] = {0x9fb21c651e98df25, 0xc13fa9a902a6328f, 0x91e10da5c79e7b1d,
                               0xd1b54a32d192ed03, 0xabc98388fb8fac03, 0x8cb92ba72f3d8dd7};
    u64 lane[6], result = count;
    for (int i = 0; i < 6; i++) lane[i] = seed + odd[i];
    for (int at = 0; at + 6 <= count; at += 6)
        for (int i = 0; i < 6; i++) lane[i] = rotate64(lane[i] + words[at + i] * odd[i], 23 + i) * odd[5 - i];
    for (int i = 0; i < 6; i++) result = (result ^ lane[i] ^ result >> 29) * odd[i];
    return result;
}

int main(void) {
    static u32 key[16], block[16], state[8];
    u32 seed = 1;
    u64 digest = 0;
    for (int counter = 0; counter < 2000; counter++) {
        key[counter & 15] = next_random(&seed);
        stream_block(block, key, 8 + (counter & 6));
        compress(state, block, 48 + (counter & 17));
        digest = stripes(block, 10 + counter % 7, digest ^ state[counter & 7]);
    }
    printf("digest %016llx, state %08x\n", digest, state[0]);
    return 0;
}

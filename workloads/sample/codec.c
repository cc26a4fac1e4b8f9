/* A dictionary compressor and a shortest-path search: branchy loops that carry much state. */
#include "prelude.h"

enum { SIZE = 16384, BUCKETS = 1024, SIDE = 48, CELLS = SIDE * SIDE };

__attribute__((noinline)) void overflow(const char *where, int at) { printf("%s overflows at %d\n", where, at); }

#define PUT(value, width)                                                    \
    for (bits |= (u64)(value) << held, held += (width); held >= 8; held -= 8, bits >>= 8) \
        if (written < room) out[written++] = bits;                           \
        else overflow("pack", at)

/* Finds matches through hash chains, and writes literals and matches as a bit stream. */
__attribute__((noinline)) int pack(const u8 *in, int size, u8 *out, int room, int effort, int *restrict counts) {
    static int head[BUCKETS], chain[SIZE];
    int written = 0, held = 0, matches = 0, longest = 0, probes = 0, at = 0;
    u64 bits = 0;
    for (int i = 0; i < BUCKETS; i++) head[i] = -1;
    while (at < size) {
        int best = 2, distance = 0, limit = size - at < 34 ? size - at : 34;
        if (limit >= 3) {
            u32 bucket = (in[at] * 961 + in[at + 1] * 31 + in[at + 2]) % BUCKETS;
            for (int from = head[bucket], left = effort; from >= 0 && at - from < 4096 && left--; from = chain[from]) {
                int length = 0;
                while (length < limit && in[from + length] == in[at + length]) length++;
                if (length > best) best = length, distance = at - from;
                probes++;
            }
            chain[at] = head[bucket];
            head[bucket] = at;
        }
        if (distance) {
            PUT(1 | (best - 3) << 1 | distance << 6, 18);
            matches++, at += best;
            if (best > longest) longest = best;
        } else {
            PUT(in[at] << 1, 9);
            at++;
        }
    }
    PUT(0, 7);
    counts[0] = matches, counts[1] = longest, counts[2] = probes;
    return written;
}

__attribute__((noinline)) u32 unpack(const u8 *in, int packed, u8 *out, int size) {
    u64 bits = 0;
    u32 low = 1, high = 0;
    for (int at = 0, read = 0, held = 0; at < size;) {
        for (; held < 18 && read < packed; held += 8) bits |= (u64)in[read++] << held;
        int is_match = bits & 1, length = is_match ? (bits >> 1 & 31) + 3 : 1, distance = bits >> 6 & 4095;
        if (at + length > size || (is_match && distance > at)) overflow("unpack", at), length = 0, at = size;
        for (; length; length--, at++) {
            out[at] = is_match ? out[at - distance] : bits >> 1;
            low = (low + out[at]) % 65521, high = (high + low) % 65521;
        }
        bits >>= 9 << is_match, held -= 9 << is_match;
    }
    return high << 16 | low;
}

/* Dijkstra's search over a grid, with a binary heap of distance-and-cell keys. */
__attribute__((noinline)) u32 shortest(const u8 *tolls, int side, int goal, u32 *restrict distance, u64 *restrict heap) {
    int size = 1, cells = side * side;
    for (int cell = 0; cell < cells; cell++) distance[cell] = ~0u;
    heap[0] = distance[0] = 0;
    while (size) {
        u64 top = heap[0], last = heap[--size];
        int hole = 0, cell = (u32)top, x = cell % side, y = cell / side;
        for (int child; (child = 2 * hole + 1) < size; hole = child) {
            child += child + 1 < size && heap[child + 1] < heap[child];
            if (last <= heap[child]) break;
            heap[hole] = heap[child];
        }
        heap[hole] = last;
        if (cell == goal) break;
        if (top >> 32 > distance[cell]) continue;
        for (int way = 0; way < 4; way++) {
            int nx = x + (way == 0) - (way == 1), ny = y + (way == 2) - (way == 3), next = ny * side + nx;
            if (nx < 0 || ny < 0 || nx >= side || ny >= side) continue;
            u32 through = distance[cell] + tolls[next];
            if (through >= distance[next]) continue;
            u64 key = (u64)(distance[next] = through) << 32 | next;
            for (hole = size++; hole && heap[(hole - 1) / 2] > key; hole = (hole - 1) / 2) heap[hole] = heap[(hole - 1) / 2];
            heap[hole] = key;
        }
    }
    return distance[goal];
}

int main(void) {
    static u8 text[SIZE], packed[2 * SIZE], restored[SIZE];
    static u32 distance[CELLS];
    static u64 heap[4 * CELLS];
    u32 seed = 11;
    for (int at = 0; at < SIZE; at++)
        text[at] = at > 64 && next_random(&seed) % 8 ? text[at - 7 - at / 512] : 'a' + next_random(&seed) % 20;
    for (int effort = 1; effort <= 64; effort *= 4) {
        int counts[3], size = pack(text, SIZE - effort, packed, 2 * SIZE - effort, effort, counts);
        u32 sum = unpack(packed, size, restored, SIZE - effort);
        int side = SIDE - effort / 4;
        printf("%d bytes, %d matches up to %d, %d probes, sum %08x, path %u\n", size, counts[0], counts[1], counts[2],
               sum, shortest(restored, side, side * side - 1, distance, heap));
    }
    return 0;
}

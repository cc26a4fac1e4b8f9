/* Floating-point kernels: nested loops with many invariants, and accumulators in every register. */
#include "prelude.h"

enum { N = 32, POINTS = 256 };

/* c = a * b, in tiles of four by four. */
__attribute__((noinline)) void multiply(int n, const double *a, const double *b, double *restrict c) {
    for (int row = 0; row < n; row += 4)
        for (int column = 0; column < n; column += 4) {
            double sum[4][4] = {0};
            for (int k = 0; k < n; k++)
                for (int i = 0; i < 4; i++)
                    for (int j = 0; j < 4; j++) sum[i][j] += a[(row + i) * n + k] * b[(column + j) * n + k];
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++) c[(column + j) * n + row + i] = sum[i][j];
        }
}

/* A point on the unit circle, by a short series. */
__attribute__((noinline)) void turn(double angle, double *cosine, double *sine) {
    double term = 1, parts[4] = {0};
    for (int k = 0; k < 28; k++) parts[k & 3] += term, term *= angle / (k + 1);
    *cosine = parts[0] - parts[2];
    *sine = parts[1] - parts[3];
}

typedef struct { double re, im; } Complex;

static inline Complex times(Complex a, Complex b) {
    return (Complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* A radix-4 transform that decimates in frequency, and leaves its result in digit-reversed order. */
__attribute__((noinline)) void fft(int n, Complex *x) {
    for (int span = n; span >= 4; span /= 4) {
        int q = span / 4;
        for (int k = 0; k < q; k++) {
            Complex w1;
            turn(-6.283185307179586 * k / span, &w1.re, &w1.im);
            Complex w2 = times(w1, w1), w3 = times(w2, w1);
            for (int at = k; at < n; at += span) {
                Complex a = x[at], b = x[at + q], c = x[at + 2 * q], d = x[at + 3 * q];
                Complex even = {a.re + c.re, a.im + c.im}, odd = {b.re + d.re, b.im + d.im};
                Complex rest = {a.re - c.re, a.im - c.im}, turned = {b.im - d.im, d.re - b.re};
                x[at] = (Complex){even.re + odd.re, even.im + odd.im};
                x[at + q] = times(w1, (Complex){rest.re + turned.re, rest.im + turned.im});
                x[at + 2 * q] = times(w2, (Complex){even.re - odd.re, even.im - odd.im});
                x[at + 3 * q] = times(w3, (Complex){rest.re - turned.re, rest.im - turned.im});
            }
        }
    }
}

/* Applies a three-by-three stencil, and reports the rare cell that moves by more than the limit. */
__attribute__((noinline)) double relax(int n, const double *from, double *restrict to, const double *restrict weights,
                                       double limit) {
    double moved = 0;
    for (int y = 1; y + 1 < n; y++)
        for (int x = 1; x + 1 < n; x++) {
            double value = 0;
            for (int i = 0; i < 9; i++) value += weights[i] * from[(y + i / 3 - 1) * n + x + i % 3 - 1];
            double change = __builtin_fabs(value - from[y * n + x]);
            if (__builtin_expect(change > limit, 0)) printf("cell %d,%d moved by %.3f\n", x, y, change), limit *= 1.1;
            moved += change;
            to[y * n + x] = value;
        }
    return moved;
}

int main(void) {
    static double a[N * N], b[N * N], c[N * N];
    static const double weights[9] = {0.05, 0.1, 0.04, 0.11, 0.4, 0.12, 0.03, 0.09, 0.06};
    static Complex signal[POINTS];
    u32 seed = 7;
    double moved = 0;
    for (int i = 0; i < N * N; i++) a[i] = next_random(&seed) % 64 / 64.0, b[i] = next_random(&seed) % 9 - 4.0;
    for (int round = 0; round < 20; round++) {
        multiply(N - 4 * (round & 1), a, b, c);
        moved += relax(N - (round & 1), c, a, weights, 25 + 1e3 * round * round * round);
        for (int i = 0; i < N * N; i++) a[i] /= 16;
        for (int i = 0; i < POINTS; i++) signal[i] = (Complex){a[N + i], c[i]};
        fft(POINTS >> 2 * (round & 1), signal);
    }
    printf("moved %.6g, spectrum %.6g %.6g\n", moved, signal[1].re, signal[5].im);
    return 0;
}

/* Portable SIMD primitives on the widest vector of doubles that the instruction set supports:
 * AVX-512 (LANES == 8), AVX2 (LANES == 4) or generic (LANES == 2). They use the vector extensions
 * of GCC and Clang. simd.pxd documents each primitive. */
#ifndef PDS_FAST_SIMD_H
#define PDS_FAST_SIMD_H

#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 8
#define UNROLL 8
#elif defined(__AVX2__)
#define LANES 4
#define UNROLL 4
#else
#define LANES 2
#define UNROLL 4
#endif

#if LANES > 2
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define FOR_EACH_LANE(k) for (int k = 0; k < LANES; k++)

typedef double vec __attribute__((vector_size(8 * LANES)));
typedef uint64_t vec_bits __attribute__((vector_size(8 * LANES)));
typedef float vec_floats __attribute__((vector_size(8 * LANES)));
typedef float half_floats __attribute__((vector_size(4 * LANES)));
/* An array that views a socket buffer or a memory-mapped file can be unaligned. */
typedef double unaligned_double __attribute__((aligned(1)));
typedef float unaligned_float __attribute__((aligned(1)));

INLINE vec splat(double x) { return x - (vec){0}; }
INLINE vec load(const void *p) { vec v; memcpy(&v, p, sizeof v); return v; }
INLINE void store(double *p, vec v) { memcpy(p, &v, sizeof v); }
INLINE double get_lane(vec v, int k) { return v[k]; }
INLINE void prefetch(const void *p) { __builtin_prefetch(p); }

INLINE vec select_less(vec a, vec b, vec if_true, vec if_false) {
#if LANES == 8
    return _mm512_mask_blend_pd(_mm512_cmp_pd_mask(a, b, _CMP_LT_OQ), if_false, if_true);
#else
    vec_bits mask = (vec_bits)(a < b);
    return (vec)((mask & (vec_bits)if_true) | (~mask & (vec_bits)if_false));
#endif
}

INLINE vec vec_abs(vec v) { return (vec)((vec_bits)v & (UINT64_MAX >> 1)); }
INLINE vec bits_to_exponent(vec v) { return (vec)((vec_bits)v << 52); }
INLINE vec exponent_to_bits(vec v) { return (vec)(((vec_bits)v >> 52) | (vec_bits)splat(0x1p52)); }
INLINE vec to_int64_bits(vec v) { return (vec)((vec_bits)(v + 0x1p52) ^ (vec_bits)splat(0x1p52)); }

#if LANES == 8
INLINE vec widen(half_floats v) { return _mm512_cvtps_pd(v); }
INLINE vec vec_max(vec a, vec b) { return _mm512_max_pd(b, a); }
INLINE vec load_masked(const double *p, int n) { return _mm512_maskz_loadu_pd((1 << n) - 1, p); }
INLINE vec load_masked_floats(const float *p, int n) {
    return widen(_mm256_maskz_loadu_ps((1 << n) - 1, p));
}
#elif LANES == 4
INLINE vec widen(half_floats v) { return _mm256_cvtps_pd(v); }
INLINE vec vec_max(vec a, vec b) { return _mm256_max_pd(b, a); }
INLINE vec load_masked(const double *p, int n) {
    return _mm256_maskload_pd(p, (__m256i){0, 1, 2, 3} < n);
}
INLINE vec load_masked_floats(const float *p, int n) {
    return widen(_mm_maskload_ps(p, (__m128i)((__v4si){0, 1, 2, 3} < n)));
}
#else
INLINE vec widen(half_floats v) { return __builtin_convertvector(v, vec); }
INLINE vec vec_max(vec a, vec b) { return select_less(a, b, b, a); }
INLINE vec load_masked(const unaligned_double *p, int n) { return (vec){p[0], n > 1 ? p[1] : 0}; }
INLINE vec load_masked_floats(const unaligned_float *p, int n) {
    return (vec){p[0], n > 1 ? p[1] : 0};
}
#endif

INLINE vec load_floats(const void *p) { half_floats v; memcpy(&v, p, sizeof v); return widen(v); }

INLINE void store_floats(float *p, vec v) {
    half_floats narrowed = __builtin_convertvector(v, half_floats);
    memcpy(p, &narrowed, sizeof narrowed);
}

INLINE vec vec_sqrt(vec v) {
    FOR_EACH_LANE(k) v[k] = __builtin_sqrt(v[k]);
    return v;
}

INLINE vec lane_indices(void) {
    vec v = {0};
    FOR_EACH_LANE(k) v[k] = k;
    return v;
}

INLINE vec load_bools(const uint8_t *p, intptr_t n) {
    uint64_t bytes = 0;
    if (n >= LANES) memcpy(&bytes, p, LANES);
    else for (int k = 0; k < n; k++) bytes |= (uint64_t)p[k] << 8 * k;
    vec_bits masks = {0};
    FOR_EACH_LANE(k) masks[k] = (uint64_t)0xFF << 8 * k;
    return (vec)((vec_bits)((masks & bytes) != 0) & (vec_bits)splat(1));
}

/* The full-vector case has its own branch with constant indices, so `v` stays in a register. */
#define LOAD_LANES(n, value) \
    vec v = {0}; \
    if (n >= LANES) { FOR_EACH_LANE(k) v[k] = value; } \
    else { FOR_EACH_LANE(k) v[k] = k < n ? value : 0; } \
    return v

INLINE vec load_int32(const int32_t *p, intptr_t n) { LOAD_LANES(n, p[k]); }
INLINE vec load_strided(const double *p, intptr_t stride, intptr_t n) {
    LOAD_LANES(n, p[k * stride]);
}

INLINE vec gather_at(const char *const *lines, intptr_t i, intptr_t n, int item_size) {
    LOAD_LANES(n, (item_size == 4 ? ((const unaligned_float *)lines[k])[i]
                                  : ((const unaligned_double *)lines[k])[i]));
}

INLINE void store_strided(double *p, intptr_t stride, vec v, intptr_t n) {
    if (n >= LANES) { FOR_EACH_LANE(k) p[k * stride] = v[k]; }
    else { FOR_EACH_LANE(k) if (k < n) p[k * stride] = v[k]; }
}

INLINE vec_floats zero_floats(void) { return (vec_floats){0}; }

INLINE vec widen_half(vec_floats v, int half) {
#if LANES == 8
    return widen(half ? _mm512_extractf32x8_ps(v, 1) : _mm512_castps512_ps256(v));
#elif LANES == 4
    return widen(half ? _mm256_extractf128_ps(v, 1) : _mm256_castps256_ps128(v));
#else
    return (vec){v[2 * half], v[2 * half + 1]};
#endif
}

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vec_bits){__VA_ARGS__})
#endif

INLINE void interleave(vec *out, vec a, vec b) {
#if LANES == 8
    out[0] = SHUFFLE(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
    out[1] = SHUFFLE(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
#elif LANES == 4
    out[0] = SHUFFLE(a, b, 0, 4, 1, 5);
    out[1] = SHUFFLE(a, b, 2, 6, 3, 7);
#else
    out[0] = SHUFFLE(a, b, 0, 2);
    out[1] = SHUFFLE(a, b, 1, 3);
#endif
}

/* *_LANES interleaves the even or odd lanes of a and b; it is cheap because it stays within
 * 128-bit blocks. *_PAIRS concatenates the even or odd pairs of lanes of a and of b. */
#if LANES == 8
#define EVEN_LANES(a, b) SHUFFLE(a, b, 0, 8, 2, 10, 4, 12, 6, 14)
#define ODD_LANES(a, b) SHUFFLE(a, b, 1, 9, 3, 11, 5, 13, 7, 15)
#define EVEN_PAIRS(a, b) SHUFFLE(a, b, 0, 1, 4, 5, 8, 9, 12, 13)
#define ODD_PAIRS(a, b) SHUFFLE(a, b, 2, 3, 6, 7, 10, 11, 14, 15)
#elif LANES == 4
#define EVEN_LANES(a, b) SHUFFLE(a, b, 0, 4, 2, 6)
#define ODD_LANES(a, b) SHUFFLE(a, b, 1, 5, 3, 7)
#define EVEN_PAIRS(a, b) SHUFFLE(a, b, 0, 1, 4, 5)
#define ODD_PAIRS(a, b) SHUFFLE(a, b, 2, 3, 6, 7)
#else
#define EVEN_LANES(a, b) SHUFFLE(a, b, 0, 2)
#define ODD_LANES(a, b) SHUFFLE(a, b, 1, 3)
#endif

INLINE void transpose(vec *v) {
    vec a[LANES];
    for (int k = 0; k < LANES; k += 2) {
        a[k] = EVEN_LANES(v[k], v[k + 1]);
        a[k + 1] = ODD_LANES(v[k], v[k + 1]);
    }
#define SHUFFLE_PAIRS(to, from) \
    for (int k = 0; k < LANES / 2; k++) { \
        to[k] = EVEN_PAIRS(from[k / 2 * 4 + k % 2], from[k / 2 * 4 + k % 2 + 2]); \
        to[k + LANES / 2] = ODD_PAIRS(from[k / 2 * 4 + k % 2], from[k / 2 * 4 + k % 2 + 2]); \
    }
#if LANES == 8
    vec b[LANES];
    SHUFFLE_PAIRS(b, a) SHUFFLE_PAIRS(v, b)
#elif LANES == 4
    SHUFFLE_PAIRS(v, a)
#else
    FOR_EACH_LANE(k) v[k] = a[k];
#endif
}

INLINE vec reduce_each(const vec *v) {
#define ADD_LANES(k) (EVEN_LANES(v[k], v[k + 1]) + ODD_LANES(v[k], v[k + 1]))
#define ADD_PAIRS(a, b) (EVEN_PAIRS(a, b) + ODD_PAIRS(a, b))
#if LANES == 8
    vec a = ADD_LANES(0), b = ADD_LANES(2), c = ADD_LANES(4), d = ADD_LANES(6);
    vec low = ADD_PAIRS(a, b), high = ADD_PAIRS(c, d);
    return ADD_PAIRS(low, high);
#elif LANES == 4
    vec a = ADD_LANES(0), b = ADD_LANES(2);
    return ADD_PAIRS(a, b);
#else
    return ADD_LANES(0);
#endif
}

#endif

/* The loops, compiled once for each instruction set. The includer defines NAMED (a suffix for
 * names), TARGET (an attribute), LANES (floats in a register),
 * BITS (a comparison's lanes as bits) and LESSER (the lesser of two registers, lane by lane).
 * It may define faster forms of the macros for keys. */

#define INLINE TARGET static inline __attribute__((always_inline))
#define Lanes NAMED(Lanes)
#define Keys NAMED(Keys)
#define AT(floats, i) (*(Lanes *)((floats) + (i)))

typedef float Lanes __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t Keys __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

INLINE Lanes NAMED(choose)(Keys where, Lanes yes, Lanes no) {
    return (Lanes)(((Keys)yes & where) | ((Keys)no & ~where));
}

#ifndef LESSER_KEYS
#define LESSER_KEYS(one, other) (Keys) NAMED(choose)((one) < (other), (Lanes)(one), (Lanes)(other))
#define LEAST_KEY(keys) (int32_t) lesser(lesser((keys)[0], (keys)[1]), lesser((keys)[2], (keys)[3]))
/* Write the lowest bytes of ROW_UNIT keys. */
#define STORE_BYTES(bytes, keys)                                                                   \
    _Pragma("omp simd") for (int i = 0; i < ROW_UNIT; i++) (bytes)[i] = (int8_t)((Bits *)(keys))[i]
#endif

INLINE Quad NAMED(fold)(Lanes lanes) {
    Quad quads[LANES / 4], sum = {0};
    memcpy(quads, &lanes, sizeof quads);
    for (int i = 0; i < LANES / 4; i++) sum += quads[i];
    return sum;
}

INLINE float NAMED(total)(Lanes lanes) {
    Quad sum = NAMED(fold)(lanes);
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

INLINE float NAMED(least_of_quad)(Quad quad) {
    quad = LESSER_QUAD(quad, ((Quad){quad[2], quad[3], quad[0], quad[1]}));
    return LESSER_QUAD(quad, ((Quad){quad[1], quad[0], quad[3], quad[2]}))[0];
}

INLINE float NAMED(least)(Lanes lanes) {
    Quad quads[LANES / 4];
    memcpy(quads, &lanes, sizeof quads);
    for (int i = 1; i < LANES / 4; i++) quads[0] = LESSER_QUAD(quads[0], quads[i]);
    return NAMED(least_of_quad)(quads[0]);
}

/* The squared distance to a center, or to zero for NULL. It takes several sums, in a fixed order:
 * none waits for another, and every caller gets the same bits. */
INLINE double NAMED(squares)(const char *values, int wide, const double *center, int64_t dim) {
    double sums[STRIDE] = {0}, sum = 0;
    int64_t j = 0;
    for (; j + STRIDE <= dim; j += STRIDE)
#pragma omp simd
        for (int i = 0; i < STRIDE; i++) {
            double offset = value_at(values, wide, j + i) - (center ? center[j + i] : 0);
            sums[i] += offset * offset;
        }
    if (j) {
        for (int i = 0; i < 4; i++) sums[i] += sums[i + 4] + (sums[i + 8] + sums[i + 12]);
        sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    }
    for (; j < dim; j++) {
        double offset = value_at(values, wide, j) - (center ? center[j] : 0);
        sum += offset * offset;
    }
    return sum;
}

TARGET __attribute__((nonnull)) static double
NAMED(distance)(Points points, int64_t row, const double *center) {
    const char *values = row_at(points, row);
    return points.wide ? NAMED(squares)(values, 1, center, points.dim)
                       : NAMED(squares)(values, 0, center, points.dim);
}

TARGET static void NAMED(measure)(const Measure *job) {
    for (int64_t i = 0; i < job->count; i++) {
        const double *center = job->centers + job->labels[i] * job->points.dim;
        job->distances[i] = NAMED(distance)(job->points, job->rows[i], center);
    }
}

#include "huber.h"
#include "pack.h"
#include "pool.h"
#include "rank.h"
#include "unit.h"

static const Loops NAMED(loops) = {NAMED(reassign), NAMED(pool), NAMED(measure), NAMED(pack),
                                   NAMED(rank), NAMED(unit), NAMED(huber)};

#undef INLINE
#undef Lanes
#undef Keys
#undef AT
#undef BITS
#undef LESSER
#undef LESSER_KEYS
#undef LEAST_KEY
#undef STORE_BYTES
#undef NAMED
#undef TARGET
#undef LANES

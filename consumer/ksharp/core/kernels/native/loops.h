/* The loops, compiled once for each instruction set. The includer defines NAMED (a suffix for
 * names), TARGET (an attribute), LANES (floats in a register) and TILE (rows searched at once). */

#define INLINE TARGET static inline __attribute__((always_inline))
#define Lanes NAMED(Lanes)
#define Keys NAMED(Keys)
#define Panel NAMED(Panel)

typedef float Lanes __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t Keys __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

INLINE float NAMED(total)(Lanes lanes) {
    Quad quads[LANES / 4], sum = {0};
    memcpy(quads, &lanes, sizeof quads);
    for (int i = 0; i < LANES / 4; i++) sum += quads[i];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

INLINE double NAMED(squares)(const char *values, int wide, const double *center, int64_t dim) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t j = 0; j < dim; j++) {
        double offset = value_at(values, wide, j) - center[j];
        sum += offset * offset;
    }
    return sum;
}

INLINE double NAMED(distance)(Points points, int64_t row, const double *center) {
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

#include "panel.h"
#include "pool.h"
#include "search.h"

static const Loops NAMED(loops) = {NAMED(search), NAMED(pool), NAMED(measure)};

#undef INLINE
#undef Lanes
#undef Keys
#undef Panel
#undef NAMED
#undef TARGET
#undef LANES
#undef TILE

/* What the loops work on. ../numpy_loops.py states what each job computes. */

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *data;
    int64_t dim;
    int wide; /* float64 rather than float32 */
} Points;

/* The rows of group g are rows[starts[g]] up to rows[starts[g + 1]]. */
typedef struct {
    int64_t count;
    int64_t *starts, *rows;
} Groups;

/* Each group's candidates, and where its rows' nearest and second nearest go. */
typedef struct {
    Groups groups;
    const int64_t *starts, *candidates;
    int64_t *labels[2];
    double *distances[2];
    int64_t *members; /* room for the longest list, in whole panels */
} Reassign;

typedef struct {
    Points points;
    Groups groups;
    const double *weights;
    double *totals, *means, *errors;
    double *anchor; /* room for one row */
} Pool;

typedef struct {
    Points points;
    int64_t count;
    const int64_t *rows, *labels;
    const double *centers;
    double *distances;
} Measure;

enum {
    LEAST_PACKED_ROWS = 5, /* fewer do not repay the packing of their candidates */
    STRIDE = 16, /* values pooled between prefetches */
    POOL_ROWS = 4, /* that are summed together */
    CACHE_LINE = 64,
    FETCH_AHEAD_BYTES = 8192,
};

typedef float Quad __attribute__((vector_size(16)));

static inline int64_t round_up(int64_t count, int64_t unit) {
    return (count + unit - 1) / unit * unit;
}

static inline int64_t row_bytes(Points points) { return points.dim * (points.wide ? 8 : 4); }

static inline const char *row_at(Points points, int64_t row) {
    return points.data + row * row_bytes(points);
}

/* Always inlined, so that a constant `wide` leaves no test in the loops that call this. */
static inline __attribute__((always_inline)) double value_at(const char *row, int wide, int64_t j) {
    return wide ? ((const double *)row)[j] : ((const float *)row)[j];
}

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

typedef struct {
    Points points;
    Groups groups;
    const double *centers;
    const int64_t *starts, *candidates;
    int64_t *labels, *rivals; /* rivals may be NULL */
    double *distances, *rival_distances;
    float *scratch; /* room for scratch_floats() */
} Search;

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
    MAX_LANES = 16,
    MAX_TILE = 8,
    LEAST_PANEL_ROWS = 5,
    STRIDE = 16, /* values pooled between prefetches */
    CACHE_LINE = 64,
    FETCH_AHEAD_BYTES = 4096,
};

typedef float Quad __attribute__((vector_size(16)));

static inline int64_t round_up(int64_t count, int64_t unit) {
    return (count + unit - 1) / unit * unit;
}

/* A panel and its norms, a tile's keys, a tile's rows and the origin. */
static inline int64_t scratch_floats(int64_t dim, int64_t candidates) {
    int64_t height = round_up(dim, MAX_LANES);
    return round_up(candidates, MAX_LANES) * (height + 1 + MAX_TILE) + (MAX_TILE + 1) * height;
}

static inline int64_t row_bytes(Points points) { return points.dim * (points.wide ? 8 : 4); }

static inline const char *row_at(Points points, int64_t row) {
    return points.data + row * row_bytes(points);
}

/* Always inlined, so that a constant `wide` leaves no test in the loops that call this. */
static inline __attribute__((always_inline)) double value_at(const char *row, int wide, int64_t j) {
    return wide ? ((const double *)row)[j] : ((const float *)row)[j];
}

/* Rows as unit vectors. Part of loops.h. */

INLINE void NAMED(store)(char *row, int wide, int64_t j, double value) {
    if (wide) ((double *)row)[j] = value;
    else ((float *)row)[j] = (float)value;
}

/* Below this, the squares of a float64 vector may have underflowed. Those of float32 never do. */
#define LEAST_SQUARES 1e-200

INLINE void NAMED(unit_row)(const char *values, const int wide, int64_t dim, char *unit) {
    double squares = NAMED(squares)(values, wide, NULL, dim);
    if (wide && !(squares > LEAST_SQUARES && squares < INFINITY)) {
        double largest = 0;
        for (int64_t j = 0; j < dim; j++) largest = fmax(largest, fabs(value_at(values, wide, j)));
        for (int64_t j = 0; j < dim; j++) ((double *)unit)[j] = value_at(values, wide, j) / largest;
        squares = NAMED(squares)(values = unit, wide, NULL, dim);
    }
    double inverse = 1 / sqrt(squares);
#pragma omp simd
    for (int64_t j = 0; j < dim; j++) NAMED(store)(unit, wide, j, value_at(values, wide, j) * inverse);
}

TARGET static void NAMED(unit)(Points points, int64_t size, char *units) {
    for (int64_t row = 0; row < size; row++, units += row_bytes(points))
        if (points.wide) NAMED(unit_row)(row_at(points, row), 1, points.dim, units);
        else NAMED(unit_row)(row_at(points, row), 0, points.dim, units);
}

/* Rows as unit vectors. Part of loops.h. */

INLINE void NAMED(store)(char *row, int wide, int64_t j, double value) {
    if (wide) ((double *)row)[j] = value;
    else ((float *)row)[j] = (float)value;
}

/* The largest size among the values, found by their bits, which order as integers do. */
INLINE double NAMED(largest)(const char *values, const int wide, int64_t dim) {
    union { int64_t bits; double size; } most_wide = {0};
    union { int32_t bits; float size; } most = {0};
    for (int64_t j = 0, bits; wide && j < dim; j++) {
        memcpy(&bits, values + 8 * j, 8);
        most_wide.bits = (bits & INT64_MAX) > most_wide.bits ? bits & INT64_MAX : most_wide.bits;
    }
    for (int64_t j = 0; !wide && j < dim; j++) {
        int32_t bits;
        memcpy(&bits, values + 4 * j, 4);
        most.bits = (bits & INT32_MAX) > most.bits ? bits & INT32_MAX : most.bits;
    }
    return wide ? most_wide.size : most.size;
}

/* Dividing by the largest value first keeps the squares of tiny vectors from underflowing. */
INLINE void NAMED(unit_row)(const char *values, const int wide, int64_t dim, char *restrict unit) {
    double largest = NAMED(largest)(values, wide, dim);
    for (int64_t j = 0; j < dim; j++)
        if (wide) ((double *)unit)[j] = ((const double *)values)[j] / largest;
        else ((float *)unit)[j] = ((const float *)values)[j] / (float)largest;
    double inverse = 1 / sqrt(NAMED(squares)(unit, wide, NULL, dim));
    for (int64_t j = 0; j < dim; j++) NAMED(store)(unit, wide, j, value_at(unit, wide, j) * inverse);
}

TARGET static void NAMED(unit)(Points points, int64_t size, char *units) {
    for (int64_t row = 0; row < size; row++, units += row_bytes(points))
        if (points.wide) NAMED(unit_row)(row_at(points, row), 1, points.dim, units);
        else NAMED(unit_row)(row_at(points, row), 0, points.dim, units);
}

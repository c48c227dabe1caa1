/* Huber's loss of a point from a target: each gap squared, but in proportion beyond the knee.
 * Part of loops.h. */

INLINE double NAMED(huber_row)(const char *row, const int wide, const double *target, int64_t dim,
                               double knee) {
    double loss = 0;
#pragma omp simd reduction(+ : loss) simdlen(LANES)
    for (int64_t j = 0; j < dim; j++) {
        double gap = fabs(value_at(row, wide, j) - target[j]), clipped = gap < knee ? gap : knee;
        loss += clipped * (gap + gap - clipped);
    }
    return loss;
}

TARGET static void NAMED(huber)(Points points, int64_t size, const double *targets,
                                const int64_t *labels, double knee, double *losses) {
    for (int64_t i = 0; i < size; i++) {
        const double *target = targets + labels[i] * points.dim;
        const char *row = row_at(points, i);
        losses[i] = points.wide ? NAMED(huber_row)(row, 1, target, points.dim, knee)
                                : NAMED(huber_row)(row, 0, target, points.dim, knee);
    }
}

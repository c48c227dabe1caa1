/* Huber's loss of a point from a target: each gap squared, but in proportion beyond the knee. */

static inline __attribute__((always_inline)) double
huber_loss(const char *row, const int wide, const double *target, int64_t dim, double knee) {
    double loss = 0;
#pragma omp simd reduction(+ : loss) simdlen(8)
    for (int64_t j = 0; j < dim; j++) {
        double gap = fabs(value_at(row, wide, j) - target[j]), clipped = gap < knee ? gap : knee;
        loss += clipped * (gap + gap - clipped);
    }
    return loss;
}

#define HUBER(ARG)                                                                                 \
    ARG(points, IN, FLOATS, N, DIM)                                                                \
    ARG(targets, IN, FLOAT64, K, DIM)                                                              \
    ARG(labels, IN, INT64, N)                                                                      \
    ARG(knee, IN, FLOAT64)                                                                         \
    ARG(losses, OUT, FLOAT64, N)

KERNEL(huber, HUBER) {
    if (!all_below(a.labels, size[K])) return "labels";
    Points points = points_of(a.points, size[DIM]);
    const int64_t *labels = a.labels.data;
    double *losses = a.losses.data;
    for (int64_t i = 0; i < size[N]; i++) {
        const double *target = (const double *)a.targets.data + labels[i] * points.dim;
        const char *row = row_at(points, i);
        losses[i] = points.wide ? huber_loss(row, 1, target, points.dim, a.knee.number)
                                : huber_loss(row, 0, target, points.dim, a.knee.number);
    }
    return NULL;
}

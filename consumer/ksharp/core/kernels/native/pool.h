/* The weight, mean and error of each group, in float64. Part of loops.h. */

/* Add a row's weighted offset from the anchor to `sums`, and its weighted squares to `squares`. */
INLINE void NAMED(add_row)(const Pool *job, int64_t row, const char *ahead, const int wide,
                           double *restrict sums, double *restrict squares) {
    const char *values = row_at(job->points, row);
    const double *restrict anchor = job->anchor, weight = job->weights[row];
    int64_t j = 0, dim = job->points.dim;
    for (; j + STRIDE <= dim; j += STRIDE) {
        __builtin_prefetch(ahead + j * (wide ? 8 : 4), 0, 2);
        if (wide) __builtin_prefetch(ahead + j * 8 + CACHE_LINE, 0, 2);
#pragma omp simd
        for (int64_t i = 0; i < STRIDE; i++) {
            double offset = value_at(values, wide, j + i) - anchor[j + i];
            sums[j + i] += weight * offset;
            squares[i] += weight * offset * offset;
        }
    }
    __builtin_prefetch(ahead + dim * (wide ? 8 : 4) - 1, 0, 2);
    for (int64_t i = 0; j < dim; i++, j++) {
        double offset = value_at(values, wide, j) - anchor[j];
        sums[j] += weight * offset;
        squares[i] += weight * offset * offset;
    }
}

/* Sums run from the group's heaviest row, which bounds the cancellation in its error. */
INLINE void NAMED(pool_group)(const Pool *job, int64_t group, const int wide) {
    const int64_t *rows = job->groups.rows, last = job->groups.starts[job->groups.count] - 1;
    int64_t start = job->groups.starts[group], end = job->groups.starts[group + 1];
    int64_t dim = job->points.dim, heaviest = rows[start];
    double total = 0, most = 0, shift = 0, scatter = 0, squares[STRIDE] = {0};
    for (int64_t at = start; at < end; at++) {
        double weight = job->weights[rows[at]];
        total += weight;
        if (weight > most) most = weight, heaviest = rows[at];
    }
    double *restrict mean = job->means + group * dim;
    for (int64_t j = 0; j < dim; j++)
        job->anchor[j] = value_at(row_at(job->points, heaviest), wide, j);
    int64_t lead = 1 + FETCH_AHEAD_BYTES / (row_bytes(job->points) + 2 * CACHE_LINE);
    for (int64_t at = start; at < end; at++) {
        const char *ahead = row_at(job->points, rows[at + lead < last ? at + lead : last]);
        NAMED(add_row)(job, rows[at], ahead, wide, mean, squares);
    }
#pragma omp simd reduction(+ : shift)
    for (int64_t j = 0; j < dim; j++) {
        double offset = mean[j] / total;
        shift += offset * offset;
        mean[j] = job->anchor[j] + offset;
    }
    for (int i = 0; i < STRIDE; i++) scatter += squares[i];
    job->totals[group] = total;
    job->errors[group] = scatter > total * shift ? scatter - total * shift : 0;
}

TARGET static void NAMED(pool)(const Pool *job) {
    for (int64_t group = 0; group < job->groups.count; group++) {
        memset(job->means + group * job->points.dim, 0, job->points.dim * sizeof(double));
        job->totals[group] = job->errors[group] = 0;
        if (job->groups.starts[group] == job->groups.starts[group + 1]) continue;
        if (job->points.wide) NAMED(pool_group)(job, group, 1);
        else NAMED(pool_group)(job, group, 0);
    }
}

/* The weight, mean and error of each group, in float64. Part of loops.h. */

INLINE void NAMED(add_values)(const char *const *values, const double *weights, const int count,
                              const int wide, int64_t j, const double *anchor, double *sums,
                              double *squares) {
    double sum = 0, square = 0;
#pragma GCC unroll 4
    for (int r = 0; r < count; r++) {
        double offset = value_at(values[r], wide, j) - anchor[j], weighted = weights[r] * offset;
        sum = r ? sum + weighted : weighted;
        square = r ? square + weighted * offset : weighted * offset;
    }
    sums[j] += sum, *squares += square;
}

/* Add the weighted offsets of `count` rows from the anchor to `sums`, and their weighted squares to
 * `squares`. As many rows from `ahead` are fetched meanwhile. */
INLINE void NAMED(add_rows)(const Pool *job, const int64_t *rows, const int64_t *ahead,
                            const int count, const int wide, double *restrict sums,
                            double *restrict squares) {
    const double *restrict anchor = job->anchor;
    const char *values[POOL_ROWS], *next[POOL_ROWS];
    double weights[POOL_ROWS];
    int64_t j = 0, dim = job->points.dim, bytes = wide ? 8 : 4;
    for (int r = 0; r < count; r++) {
        values[r] = row_at(job->points, rows[r]), weights[r] = job->weights[rows[r]];
        next[r] = row_at(job->points, ahead[r]);
        __builtin_prefetch(next[r] + dim * bytes - 1, 0, 2);
        __builtin_prefetch(next[r] + dim / STRIDE * STRIDE * bytes, 0, 2);
    }
    for (; j + STRIDE <= dim; j += STRIDE) {
        for (int r = 0; r < count; r++)
            for (int at = 0; at < STRIDE * bytes; at += CACHE_LINE)
                __builtin_prefetch(next[r] + j * bytes + at, 0, 2);
#pragma omp simd
        for (int i = 0; i < STRIDE; i++)
            NAMED(add_values)(values, weights, count, wide, j + i, anchor, sums, squares + i);
    }
    for (int i = 0; j < dim; i++, j++)
        NAMED(add_values)(values, weights, count, wide, j, anchor, sums, squares + i);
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
    int64_t lead = POOL_ROWS + FETCH_AHEAD_BYTES / (row_bytes(job->points) + 2 * CACHE_LINE);
    for (int64_t at = start; at < end;) {
        const int64_t *ahead = rows + (at + lead + POOL_ROWS <= last ? at + lead : at);
        int count = end - at < POOL_ROWS ? 1 : POOL_ROWS;
        if (count == 1) NAMED(add_rows)(job, rows + at, ahead, 1, wide, mean, squares);
        else NAMED(add_rows)(job, rows + at, ahead, POOL_ROWS, wide, mean, squares);
        at += count;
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

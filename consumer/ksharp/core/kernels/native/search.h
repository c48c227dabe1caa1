/* The nearest candidates of each row, a tile of rows at a time. Part of loops.h. */

/* Keys of the tile's rows against one or two registers of candidates, from place `first` on.
 * A key is a distance's bits, which order as integers, with the place in the lowest of them.
 * Each call also fetches its share of the rows `ahead`, to hide the latency of memory. */
INLINE void NAMED(score)(const Panel *panel, Points points, int64_t first, const int registers,
                         const float *norms, const char **ahead) {
    int64_t height = panel->blocks * LANES, block_bytes = LANES * (points.wide ? 8 : 4);
    int calls = (int)(panel->width + 2 * LANES - 1) / (2 * LANES);
    const Lanes *left = panel->columns + first / LANES * height, *right = left + height;
    const float *tile = (const float *)panel->tile;
    Lanes sums[TILE][2] = {0};
    for (int64_t block = 0; block < panel->blocks; block++, tile += TILE * LANES) {
        for (int r = (int)first / (2 * LANES); r < TILE; r += calls) {
            __builtin_prefetch(ahead[r] + block * block_bytes, 0, 2);
            __builtin_prefetch(ahead[r] + (block + 1) * block_bytes - 1, 0, 2);
        }
#pragma GCC unroll 2
        for (int j = 0; j < LANES; j++, left++, right++)
            for (int r = 0; r < TILE; r++) {
                sums[r][0] += tile[r * LANES + j] * *left;
                if (registers == 2) sums[r][1] += tile[r * LANES + j] * *right;
            }
    }
    for (int v = 0; v < registers; v++, first += LANES) {
        Keys places;
        for (int lane = 0; lane < LANES; lane++) places[lane] = (int32_t)first + lane;
        for (int r = 0; r < TILE; r++) {
            Keys bits = (Keys)(sums[r][v] + *(const Lanes *)(panel->norms + first) + norms[r]);
            bits &= ~(bits >> 31) & ~panel->index_mask; /* rounding may go below zero */
            *(Keys *)(panel->keys + r * panel->width + first) = bits | places;
        }
    }
}

/* Take the least key above `floor`: write its candidate and distance, and return it. */
INLINE uint32_t NAMED(take)(const Search *job, const Panel *panel, int64_t r, int64_t row,
                            float norm, uint32_t floor, int64_t *labels, double *distances) {
    const int32_t *keys = panel->keys + r * panel->width;
    uint32_t least = UINT32_MAX;
    for (int64_t i = 0; i < (panel->width & -LANES); i++) {
        uint32_t above = (uint32_t)keys[i] - floor - 1;
        least = above < least ? above : least;
    }
    uint32_t key = least + floor + 1, place = key & panel->index_mask;
    float scaled;
    memcpy(&scaled, &key, sizeof scaled);
    labels[row] = panel->candidates[place < panel->count ? place : 0];
    /* Cancellation, underflow and overflow leave too few digits: measure those directly. */
    int sound = place < panel->count && scaled > norm / 256 && scaled > 1e-30f && scaled < 1e30f;
    const double *center = job->centers + labels[row] * job->points.dim;
    distances[row] = sound ? scaled * panel->reach : NAMED(distance)(job->points, row, center);
    return key;
}

INLINE void NAMED(search_tile)(const Search *job, const Panel *panel, int64_t at, int64_t size) {
    const int64_t *rows = job->groups.rows, last = job->groups.starts[job->groups.count] - 1;
    float norms[TILE] = {0};
    const char *ahead[TILE];
    for (int64_t r = 0, next = at + size; r < TILE; r++, next++)
        ahead[r] = row_at(job->points, rows[next < last ? next : last]);
    for (int64_t r = 0; r < size; r++)
        norms[r] = NAMED(load_row)(panel, job->points, rows[at + r], panel->tile + r);
    int64_t first = 0;
    for (; first + 2 * LANES <= panel->width; first += 2 * LANES)
        NAMED(score)(panel, job->points, first, 2, norms, ahead);
    if (first < panel->width) NAMED(score)(panel, job->points, first, 1, norms, ahead);
    for (int64_t r = 0; r < size; r++) {
        int64_t row = rows[at + r];
        uint32_t key = NAMED(take)(job, panel, r, row, norms[r], -1, job->labels, job->distances);
        if (job->rivals)
            NAMED(take)(job, panel, r, row, norms[r], key, job->rivals, job->rival_distances);
    }
}

/* For a group too small to repay a panel. */
INLINE void NAMED(search_row)(const Search *job, int64_t group, int64_t row) {
    int64_t best = job->candidates[job->starts[group]], rival = best;
    double least = INFINITY, second = INFINITY;
    for (int64_t i = job->starts[group]; i < job->starts[group + 1]; i++) {
        int64_t label = job->candidates[i];
        double distance = NAMED(distance)(job->points, row, job->centers + label * job->points.dim);
        if (distance < least) rival = best, second = least, best = label, least = distance;
        else if (distance < second) rival = label, second = distance;
    }
    job->labels[row] = best;
    job->distances[row] = least;
    if (!job->rivals) return;
    job->rivals[row] = rival;
    job->rival_distances[row] = rival == best ? least : second;
}

TARGET static void NAMED(search)(const Search *job) {
    for (int64_t group = 0; group < job->groups.count; group++) {
        int64_t at = job->groups.starts[group], end = job->groups.starts[group + 1];
        if (job->starts[group] == job->starts[group + 1]) continue;
        if (end - at < LEAST_PANEL_ROWS) {
            for (; at < end; at++) NAMED(search_row)(job, group, job->groups.rows[at]);
            continue;
        }
        Panel panel = NAMED(make_panel)(job, group);
        for (int64_t first = 0; first < panel.width; first += LANES)
            NAMED(fill_register)(job, &panel, first);
        for (; at < end; at += TILE)
            NAMED(search_tile)(job, &panel, at, end - at < TILE ? end - at : TILE);
    }
}

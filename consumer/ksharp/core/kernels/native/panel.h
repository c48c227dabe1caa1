/* Candidates and rows, laid out for the search. Part of loops.h. */

/* One group's candidates as scaled offsets from its center, so that float32 suffices anywhere. */
typedef struct {
    const int64_t *candidates;
    int64_t count, width; /* width is count, padded to whole registers */
    int64_t blocks;       /* registers in a row, padded with zeros */
    int32_t index_mask;   /* the low bits of a key, which hold its candidate's place */
    const double *center;
    double reach, scale; /* the farthest candidate's squared distance, and 1 / its root */
    Lanes *columns; /* (width / LANES, blocks * LANES): a dimension of LANES candidates, times -2 */
    Lanes *tile;    /* (blocks, TILE): LANES dimensions of one row */
    float *norms;   /* (width,) */
    float *origin;  /* the center, rounded as the points are */
    int32_t *keys;  /* (TILE, width) */
} Panel;

INLINE Panel NAMED(make_panel)(const Search *job, int64_t group) {
    int64_t dim = job->points.dim, count = job->starts[group + 1] - job->starts[group];
    Panel panel = {job->candidates + job->starts[group], count, round_up(count, LANES)};
    panel.blocks = round_up(dim, LANES) / LANES;
    panel.center = job->centers + group * dim;
    panel.tile = (Lanes *)job->scratch;
    panel.columns = panel.tile + TILE * panel.blocks;
    panel.norms = (float *)(panel.columns + panel.width * panel.blocks);
    panel.keys = (int32_t *)(panel.norms + panel.width);
    panel.origin = panel.norms + panel.width * (1 + TILE);
    while (panel.index_mask < panel.width - 1) panel.index_mask = 2 * panel.index_mask + 1;
    for (int64_t j = 0; j < dim; j++) panel.origin[j] = (float)panel.center[j];

    Points centers = {(const char *)job->centers, dim, 1};
    panel.reach = job->points.wide ? DBL_MIN : FLT_MIN;
    for (int64_t i = 0; i < count; i++) {
        double distance = NAMED(distance)(centers, panel.candidates[i], panel.center);
        panel.reach = distance > panel.reach ? distance : panel.reach;
    }
    panel.scale = 1 / sqrt(panel.reach);
    memset(panel.tile, 0, TILE * panel.blocks * sizeof(Lanes));
    return panel;
}

/* Transpose one register of candidates, a square at a time so that the stores stay in cache. */
INLINE void NAMED(fill_register)(const Search *job, const Panel *panel, int64_t first) {
    int64_t dim = job->points.dim;
    int64_t used = panel->count - first < LANES ? panel->count - first : LANES;
    Lanes *column = panel->columns + first * panel->blocks, squares = {0};
    double origin[LANES], scale = -2 * panel->scale;
    float square[LANES][LANES] = {0};
    for (int64_t j = 0; j < dim; j += LANES, column += LANES) {
        int size = dim - j < LANES ? (int)(dim - j) : LANES;
        if (size < LANES) memset(square, 0, sizeof square);
        for (int i = 0; i < size; i++)
            origin[i] = job->points.wide ? panel->center[j + i] : panel->origin[j + i];
        for (int lane = 0; lane < used; lane++) {
            const double *values = job->centers + panel->candidates[first + lane] * dim + j;
            for (int i = 0; i < size; i++)
                square[lane][i] = (float)((values[i] - origin[i]) * scale);
        }
        for (int lane = 0; lane < LANES; lane++)
            for (int i = 0; i < LANES; i++) ((float *)column)[i * LANES + lane] = square[lane][i];
        for (int i = 0; i < LANES; i++) squares += column[i] * column[i];
    }
    for (int lane = 0; lane < LANES; lane++)
        panel->norms[first + lane] = lane < used ? squares[lane] / 4 : FLT_MAX;
}

/* Write a row's scaled offset from the origin into the tile, and return its squared length. */
INLINE float NAMED(load_row)(const Panel *panel, Points points, int64_t row, Lanes *place) {
    const char *values = row_at(points, row);
    const double *doubles = (const double *)values, *center = panel->center, scale = panel->scale;
    const float *floats = (const float *)values, *origin = panel->origin;
    Lanes squares = {0}, offset;
    float tail = 0;
    int64_t j = 0;
    for (; j + LANES <= points.dim; j += LANES, place += TILE) {
        if (points.wide) {
#pragma omp simd
            for (int i = 0; i < LANES; i++)
                ((float *)place)[i] = (float)((doubles[j + i] - center[j + i]) * scale);
            offset = *place;
        } else {
            offset = (*(const Lanes *)(floats + j) - *(const Lanes *)(origin + j)) * (float)scale;
            *place = offset;
        }
        squares += offset * offset;
    }
    for (int i = 0; i < points.dim % LANES; i++, j++) {
        double difference = points.wide ? doubles[j] - center[j] : floats[j] - origin[j];
        float value = (float)(difference * scale);
        ((float *)place)[i] = value;
        tail += value * value;
    }
    return NAMED(total)(squares) + tail;
}

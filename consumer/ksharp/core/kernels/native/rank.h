/* Each row's nearest centers: products estimate every distance, and float64 settles those that
 * are in doubt. Part of loops.h. */

/* The float32 counterpart of the products in bytes.h, where a word is one dimension. */
TARGET static void NAMED(float_dots)(Tile *tile) {
    enum { REGISTERS = LANES < PANEL ? 2 : 1 };
    for (int64_t center = 0; center < tile->width; center += REGISTERS * LANES) {
        const int32_t *line = tile->panels + center / PANEL * PANEL * tile->words + center % PANEL;
        Lanes sums[TILE_ROWS][REGISTERS] = {0};
        fetch_some(&tile->ahead);
        for (int64_t word = 0; word < tile->words; word++, line += PANEL)
            for (int r = 0; r < TILE_ROWS; r++)
                for (int v = 0; v < REGISTERS; v++)
                    sums[r][v] += ((const Word *)tile->rows[r])[word] * ((const Lanes *)line)[v];
        for (int r = 0; r < TILE_ROWS; r++)
            for (int v = 0; v < REGISTERS; v++)
                ((Lanes *)((float *)tile->dots + r * tile->stride + center))[v] = sums[r][v];
    }
}

/* Turn one row's products into estimates of squared distance. Returns the least in each lane. */
INLINE Lanes NAMED(estimate)(const Packed *packed, const Query *query, Span span, float *dots,
                             const int narrow) {
    const float *norms = packed->norms + span.first, *steps = packed->steps + span.first;
    const float norm = query->terms.norm, factor = -2 * query->terms.step;
    Lanes least[PANEL / LANES];
    for (int v = 0; v < PANEL / LANES; v++) least[v] = (Lanes){0} + INFINITY;
    for (int64_t panel = 0; panel < span.width; panel += PANEL)
        for (int v = 0; v < PANEL / LANES; v++) {
            int64_t i = panel + v * LANES;
            Lanes products = AT(dots, i);
            if (narrow) products = __builtin_convertvector((Keys)products, Lanes) * AT(steps, i);
            AT(dots, i) = products = products * factor + (AT(norms, i) + norm);
            least[v] = LESSER(products, least[v]);
        }
    for (int v = 1; v < PANEL / LANES; v++) least[0] = LESSER(least[0], least[v]);
    return least[0];
}

/* The least of the lanes that are above the floor. */
INLINE float NAMED(least_above)(Lanes lanes, float floor) {
    lanes = NAMED(choose)(lanes > floor, lanes, (Lanes){0} + INFINITY);
    float least = lanes[0];
    for (int lane = 1; lane < LANES; lane++) least = lanes[lane] < least ? lanes[lane] : least;
    return least;
}

/* Let the center in `slot` compete for a place among the row's nearest. */
INLINE void NAMED(offer)(Rank *job, Query *query, int64_t slot, float estimate) {
    const Packed *packed = &job->packed;
    int64_t label = packed->members[slot];
    if (label == packed->count) return;
    float doubt = DOUBT(query, packed->norms[slot], packed->lengths[slot], packed->errors[slot]);
    double distance = estimate * job->unit;
    if (!(doubt < job->tolerance * estimate) || query->overflows) {
        if (estimate - doubt > query->bar && !query->overflows) return;
        const double *center = (const double *)row_at(packed->centers, label);
        distance = NAMED(distance)(job->points, query->row, center);
        query->doubtful = 1;
        job->measured++;
    }
    place(job, query, label, distance);
}

/* Offer the best estimates first. They set a bar that few others can reach. */
INLINE void NAMED(select)(Rank *job, Query *query, Span span, const float *estimates, Lanes least) {
    const Packed *packed = &job->packed;
    float cut = job->places > LANES ? FLT_MAX : -INFINITY;
    for (int64_t i = 0; i < job->places && cut < query->bar; i++)
        cut = NAMED(least_above)(least, cut);
    cut = cut < query->bar ? cut : query->bar;
    if (BITS(least <= cut))
        for (int64_t i = 0; i < span.width; i += LANES)
            for (uint32_t bits = BITS(AT(estimates, i) <= cut); bits; bits &= bits - 1) {
                int64_t at = i + __builtin_ctz(bits);
                NAMED(offer)(job, query, span.first + at, estimates[at]);
            }
    if (!query->doubtful) return;
    for (int64_t i = 0, slot = span.first; i < span.width; i += LANES, slot += LANES) {
        Lanes values = AT(estimates, i);
        Lanes doubts = DOUBT(query, AT(packed->norms, slot), AT(packed->lengths, slot),
                             AT(packed->errors, slot));
        uint32_t bits = BITS((values > cut) & (values - doubts <= query->bar));
        for (; bits; bits &= bits - 1)
            NAMED(offer)(job, query, slot + __builtin_ctz(bits), estimates[i + __builtin_ctz(bits)]);
    }
}

/* Search one list for up to TILE_ROWS of the block's rows. */
INLINE void NAMED(rank_tile)(Rank *job, Span span, const int64_t *members, int64_t size,
                             Ahead ahead) {
    const Packed *packed = &job->packed;
    Tile tile = {{0}, packed->panels + span.first * packed->words, packed->words, span.width,
                 span.width, job->dots, ahead};
    for (int r = 0; r < TILE_ROWS; r++)
        tile.rows[r] = job->words + members[r < size ? r : 0] * row_words(packed);
    (is_narrow(packed) ? job->byte_dots : NAMED(float_dots))(&tile);
    Lanes least[TILE_ROWS];
    for (int r = 0; r < size; r++) {
        Query *query = job->queries + members[r];
        float *dots = job->dots + r * span.width;
        least[r] = is_narrow(packed) ? NAMED(estimate)(packed, query, span, dots, 1)
                                     : NAMED(estimate)(packed, query, span, dots, 0);
    }
    for (int r = 0; r < size; r++) {
        Query *query = job->queries + members[r];
        if (!query->overflows) NAMED(select)(job, query, span, job->dots + r * span.width, least[r]);
        else for (int64_t i = 0; i < span.width; i++) NAMED(offer)(job, query, span.first + i, 0);
    }
}

TARGET static void NAMED(rank)(Rank *job, const Frame *frame) {
    const Packed *packed = &job->packed;
    for (int64_t first = 0; first < job->size; first += job->block) {
        int64_t size = job->size - first < job->block ? job->size - first : job->block;
        for (int64_t i = 0; i < size; i++) {
            Terms terms = NAMED(to_words)(frame, job->points, first + i, is_narrow(packed),
                                          MOST_ROW_BYTE, job->words + i * row_words(packed));
            job->queries[i] = begin_query(job, first + i, terms);
        }
        Groups visits = plan_visits(job, first, size);
        int64_t next = first + size, end = next + TILE_ROWS < job->size ? next + TILE_ROWS : job->size;
        Ahead ahead = {row_at(job->points, next), row_at(job->points, end)};
        for (int64_t list = 0; list < visits.count; list++) {
            Span span = {job->starts[list], job->starts[list + 1] - job->starts[list]};
            for (int64_t at = visits.starts[list]; at < visits.starts[list + 1]; at += TILE_ROWS) {
                int64_t left = visits.starts[list + 1] - at;
                NAMED(rank_tile)(job, span, visits.rows + at, left < TILE_ROWS ? left : TILE_ROWS,
                                 ahead);
            }
        }
    }
}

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
    return NAMED(least)(NAMED(choose)(lanes > floor, lanes, (Lanes){0} + INFINITY));
}

/* The first place that holds the value. It has no branch, since none could be predicted. */
INLINE int64_t NAMED(find)(const float *values, int64_t width, float value) {
    Lanes places, past = (Lanes){0} + (float)width, first = past - 1;
    for (int lane = 0; lane < LANES; lane++) places[lane] = (float)lane;
    for (int64_t i = 0; i < width; i += LANES, places += LANES)
        first = LESSER(first, places + (Lanes)((AT(values, i) != value) & (Keys)past));
    return (int64_t)NAMED(least)(first);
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
        distance = NAMED(distance)(job->points, query->row, member_at(packed, label));
        query->doubtful = 1;
        job->measured++;
    }
    place(job, query, label, distance);
}

/* Offer the best estimates, which set a bar that few others can reach. Returns where they end. */
INLINE float NAMED(offer_best)(Rank *job, Query *query, Span span, float *estimates, Lanes least) {
    if (query->places == 1) {
        float best = NAMED(least)(least);
        if (best <= query->bar && span.width) {
            int64_t at = NAMED(find)(estimates, span.width, best);
            NAMED(offer)(job, query, span.first + at, best);
            estimates[at] = INFINITY; /* others that equal it have yet to be offered */
        }
        return -INFINITY;
    }
    float cut = query->places > LANES ? FLT_MAX : -INFINITY;
    for (int64_t i = 0; i < query->places && cut < query->bar; i++)
        cut = NAMED(least_above)(least, cut);
    cut = cut < query->bar ? cut : query->bar;
    if (BITS(least <= cut))
        for (int64_t i = 0; i < span.width; i += LANES)
            for (uint32_t bits = BITS(AT(estimates, i) <= cut); bits; bits &= bits - 1) {
                int64_t at = i + __builtin_ctz(bits);
                NAMED(offer)(job, query, span.first + at, estimates[at]);
            }
    return cut;
}

/* Offer those above the cut that may yet beat the bar. */
INLINE void NAMED(offer_doubtful)(Rank *job, Query *query, Span span, const float *estimates,
                                  float cut) {
    const Packed *packed = &job->packed;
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
TARGET static void NAMED(rank_tile)(Rank *job, Span span, const int64_t *members, int64_t size,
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
        float *estimates = job->dots + r * span.width;
        if (query->overflows) {
            for (int64_t i = 0; i < span.width; i++) NAMED(offer)(job, query, span.first + i, 0);
            continue;
        }
        float cut = NAMED(offer_best)(job, query, span, estimates, least[r]);
        if (query->doubtful) NAMED(offer_doubtful)(job, query, span, estimates, cut);
    }
}

/* Make words of a tile of rows, from `at` in the block, and search the heads or the one list. */
INLINE void NAMED(begin_tile)(Rank *job, const Frame *frame, int64_t row, int64_t at, int64_t size) {
    const Packed *packed = &job->packed;
    Points rows = {row_at(job->points, row), job->points.dim, job->points.wide};
    Terms terms[TILE_ROWS];
    int64_t members[TILE_ROWS];
    NAMED(to_words)(frame, rows, size, is_narrow(packed), MOST_ROW_BYTE,
                    job->words + at * row_words(packed), terms);
    for (int64_t r = 0; r < size; r++) {
        Query *query = job->queries + (members[r] = at + r);
        begin_query(job, query, row + r, terms[r]);
        if (job->probes_each)
            aim_query(job, query, job->probes, job->probe_distances, at + r, job->probes_each);
        else aim_query(job, query, job->labels, job->distances, row + r, job->places);
    }
    int64_t next = row + size, end = next + lesser(TILE_ROWS, job->size - next);
    Ahead ahead = {row_at(job->points, next), row_at(job->points, end)};
    NAMED(rank_tile)(job, list_at(job, job->lists), members, size, ahead);
}

TARGET static void NAMED(rank)(Rank *job, const Frame *frame) {
    for (int64_t first = 0; first < job->size; first += job->block) {
        int64_t size = lesser(job->block, job->size - first);
        for (int64_t at = 0; at < size; at += TILE_ROWS)
            NAMED(begin_tile)(job, frame, first + at, at, lesser(TILE_ROWS, size - at));
        if (!job->probes_each) continue;
        Groups visits = plan_visits(job, size);
        for (int64_t at = 0; at < size; at++)
            aim_query(job, job->queries + at, job->labels, job->distances, first + at, job->places);
        for (int64_t list = 0; list < visits.count; list++)
            for (int64_t at = visits.starts[list]; at < visits.starts[list + 1]; at += TILE_ROWS) {
                int64_t rows = lesser(TILE_ROWS, visits.starts[list + 1] - at);
                NAMED(rank_tile)(job, list_at(job, list), visits.rows + at, rows, (Ahead){0});
            }
    }
}

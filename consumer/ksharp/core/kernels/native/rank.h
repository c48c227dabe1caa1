/* Each row's nearest centers: products estimate every distance, and float64 settles those that
 * are in doubt. Part of loops.h. */

/* The products of a tile's rows with `registers` registers of centers, from `center` on. */
INLINE void NAMED(float_block)(Tile *tile, int64_t center, const int registers) {
    const Word *line[2];
    Lanes sums[TILE_ROWS][2] = {0};
    for (int64_t v = 0, at = center; v < registers; v++, at += LANES)
        line[v] = (const Word *)tile->panels + at / PANEL * PANEL * tile->words + at % PANEL;
    for (int64_t word = 0; word < tile->words; word++) {
        if (word % 8 == 0) fetch_some(&tile->ahead);
        for (int r = 0; r < TILE_ROWS; r++)
            for (int v = 0; v < registers; v++)
                sums[r][v] += ((const Word *)tile->rows[r])[word] * AT(line[v], word * PANEL);
    }
    for (int r = 0; r < TILE_ROWS; r++)
        for (int v = 0; v < registers; v++)
            AT((float *)tile->dots, r * tile->stride + center + v * LANES) = sums[r][v];
}

/* The float32 counterpart of the products in bytes.h, where a word is one dimension. */
TARGET static void NAMED(float_dots)(Tile *tile) {
    int64_t center = 0;
    for (; center + 2 * LANES <= tile->width; center += 2 * LANES)
        NAMED(float_block)(tile, center, 2);
    if (center < tile->width) NAMED(float_block)(tile, center, 1);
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
    Terms terms[TILE_ROWS];
    int64_t rows[TILE_ROWS], members[TILE_ROWS];
    for (int64_t r = 0; r < size; r++) rows[r] = row + r;
    NAMED(to_words)(frame, job->points, rows, size, is_narrow(packed), MOST_ROW_BYTE,
                    job->words + at * row_words(packed), terms);
    for (int64_t r = 0; r < size; r++) {
        Query *query = job->queries + (members[r] = at + r);
        begin_query(job, query, row + r, terms[r]);
        if (job->probes_each)
            aim_query(job, query, job->probes, job->probe_distances, at + r, job->probes_each);
        else aim_query(job, query, job->labels, job->distances, row + r, job->places);
    }
    Ahead ahead = {.bytes = row_bytes(job->points)};
    for (int64_t r = 0; r < TILE_ROWS; r++)
        ahead.rows[r] = row_at(job->points, lesser(row + size + r, job->size - 1));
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

/* Search the packed list for up to TILE_ROWS rows or, if it is not packed, measure all of it. */
INLINE void NAMED(reassign_tile)(Rank *job, const Frame *frame, const Reassign *moves,
                                 int64_t first, int64_t size, int64_t count, int is_packed) {
    static const int64_t members[TILE_ROWS] = {0, 1, 2, 3, 4, 5};
    const int64_t *rows = moves->groups.rows + first;
    Ahead ahead = {.bytes = row_bytes(job->points) + CACHE_LINE - 1};
    for (int64_t r = 0; r < TILE_ROWS; r++)
        ahead.rows[r] = row_at(job->points, rows[lesser(size + r, job->size - first - 1)]);
    int64_t labels[2 * TILE_ROWS];
    double distances[2 * TILE_ROWS];
    Terms terms[TILE_ROWS] = {0};
    if (is_packed) NAMED(to_words)(frame, job->points, rows, size, 0, 0, job->words, terms);
    for (int64_t r = 0; r < size; r++) {
        begin_query(job, job->queries + r, rows[r], terms[r]);
        aim_query(job, job->queries + r, labels, distances, r, job->places);
        for (int64_t i = 0; !is_packed && i < count; i++) {
            const double *center = member_at(&job->packed, moves->members[i]);
            double distance = NAMED(distance)(job->points, rows[r], center);
            place(job, job->queries + r, moves->members[i], distance);
        }
    }
    if (is_packed) NAMED(rank_tile)(job, (Span){0, job->packed.slots}, members, size, ahead);
    for (int64_t r = 0; r < size; r++)
        for (int64_t i = 0; i < job->places; i++) {
            int64_t at = r * job->places + (i < count ? i : 0);
            moves->labels[i][rows[r]] = labels[at], moves->distances[i][rows[r]] = distances[at];
        }
}

/* Each group's candidates are packed about its own center, so that float32 suffices anywhere. */
TARGET static void NAMED(reassign)(Rank *job, Frame *frame, const Reassign *moves) {
    const Groups groups = moves->groups;
    Packed *packed = &job->packed;
    for (int64_t group = 0; group < groups.count; group++) {
        int64_t at = groups.starts[group], end = groups.starts[group + 1];
        int64_t count = moves->starts[group + 1] - moves->starts[group];
        int is_packed = end - at >= LEAST_PACKED_ROWS;
        if (!count || at == end) continue;
        packed->slots = round_up(count, PANEL);
        for (int64_t i = 0; i < packed->slots; i++)
            moves->members[i] = i < count ? moves->candidates[moves->starts[group] + i] : packed->count;
        if (is_packed) {
            set_origin(frame, member_at(packed, group), job->points.dim);
            NAMED(pack)(packed, frame);
        }
        for (; at < end; at += TILE_ROWS) {
            int64_t size = lesser(TILE_ROWS, end - at);
            NAMED(reassign_tile)(job, frame, moves, at, size, count, is_packed);
        }
    }
}

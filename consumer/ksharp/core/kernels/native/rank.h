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

/* The least estimates in each lane. A key is an estimate whose lowest bits are its place in the
 * list, so that finding the least finds its place too. Keys order as integers. */
typedef struct {
    Keys least, second;
} NAMED(Best);

/* Turn one row's products into estimates of squared distance. */
INLINE NAMED(Best) NAMED(estimate)(const Packed *packed, const Query *query, Span span, float *dots,
                                   const int narrow, const int keep_second) {
    const float *norms = packed->norms + span.first, *steps = packed->steps + span.first;
    const float norm = query->terms.norm, factor = -2 * query->terms.step;
    const int32_t high_bits = ~place_bits(span);
    NAMED(Best) best = {(Keys){0} + INT32_MAX, (Keys){0} + INT32_MAX};
    Keys places;
    for (int lane = 0; lane < LANES; lane++) places[lane] = lane;
    for (int64_t i = 0; i < span.width; i += LANES, places += LANES) {
        Lanes products = AT(dots, i);
        if (narrow) products = __builtin_convertvector((Keys)products, Lanes) * AT(steps, i);
        AT(dots, i) = products = products * factor + (AT(norms, i) + norm);
        Keys keys = ((Keys)products & high_bits) | places, least = LESSER_KEYS(keys, best.least);
        if (keep_second) best.second = LESSER_KEYS(best.second, keys ^ best.least ^ least);
        best.least = least;
    }
    return best;
}

/* The least of the lanes that are above the floor. */
INLINE float NAMED(least_above)(Lanes lanes, float floor) {
    return NAMED(least)(NAMED(choose)(lanes > floor, lanes, (Lanes){0} + INFINITY));
}

/* Let the center in `slot` compete for a place among the row's nearest. See `place` for `few`. */
INLINE void NAMED(offer)(Rank *job, Query *query, int64_t slot, float estimate, const int few) {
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
    place(job, query, label, distance, few);
}

/* For more than two places: offer the best estimates, which set a bar that few others can reach.
 * Returns where they end. */
INLINE float NAMED(offer_best)(Rank *job, Query *query, Span span, const float *estimates) {
    Lanes least = (Lanes){0} + INFINITY;
    for (int64_t i = 0; i < span.width; i += LANES) least = LESSER(AT(estimates, i), least);
    float cut = query->places > LANES ? FLT_MAX : -INFINITY;
    for (int64_t i = 0; i < query->places && cut < query->bar; i++)
        cut = NAMED(least_above)(least, cut);
    cut = cut < query->bar ? cut : query->bar;
    if (BITS(least <= cut))
        for (int64_t i = 0; i < span.width; i += LANES)
            for (uint32_t bits = BITS(AT(estimates, i) <= cut); bits; bits &= bits - 1) {
                int64_t at = i + __builtin_ctz(bits);
                NAMED(offer)(job, query, span.first + at, estimates[at], 0);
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
            NAMED(offer)(job, query, slot + __builtin_ctz(bits), values[__builtin_ctz(bits)], 0);
    }
}

/* Offer each row its estimates. `few` is the number of places if that is 1 or 2, and else 0. */
INLINE void NAMED(settle_tile)(Rank *job, Span span, const int64_t *members, int64_t size,
                               const int narrow, const int few) {
    int32_t found[TILE_ROWS][2];
    for (int r = 0; r < size; r++) {
        NAMED(Best) best = NAMED(estimate)(&job->packed, job->queries + members[r], span,
                                           job->dots + r * span.width, narrow, few == 2);
        if (few) found[r][0] = LEAST_KEY(best.least);
        if (few < 2) continue;
        Lanes rest = NAMED(choose)(best.least == found[r][0], (Lanes)best.second, (Lanes)best.least);
        found[r][1] = LEAST_KEY((Keys)rest);
    }
    for (int r = 0; r < size; r++) {
        Query *query = job->queries + members[r];
        float *estimates = job->dots + r * span.width, cut = -INFINITY;
        if (query->overflows) {
            for (int64_t i = 0; i < span.width; i++) NAMED(offer)(job, query, span.first + i, 0, 0);
            continue;
        }
        for (int i = 0; i < few; i++) {
            int64_t at = found[r][i] & place_bits(span);
            NAMED(offer)(job, query, span.first + at, estimates[at], few);
            estimates[at] = INFINITY;
        }
        if (!few) cut = NAMED(offer_best)(job, query, span, estimates);
        if (query->doubtful) NAMED(offer_doubtful)(job, query, span, estimates, cut);
    }
}

/* Search one list for up to TILE_ROWS of the block's rows, which want as many places each. */
TARGET static void NAMED(rank_tile)(Rank *job, Span span, const int64_t *members, int64_t size,
                                    const Ahead *ahead) {
    const Packed *packed = &job->packed;
    if (!span.width) return;
    Tile tile;
    tile.panels = packed->panels + span.first * packed->words, tile.words = packed->words;
    tile.width = tile.stride = span.width, tile.dots = job->dots, tile.ahead = *ahead;
    for (int r = 0; r < TILE_ROWS; r++)
        tile.rows[r] = job->words + members[r < size ? r : 0] * row_words(packed);
    int64_t places = job->queries[members[0]].places, narrow = is_narrow(packed);
    (narrow ? job->byte_dots : NAMED(float_dots))(&tile);
    if (places > 2) NAMED(settle_tile)(job, span, members, size, narrow, 0);
    else if (narrow && places == 1) NAMED(settle_tile)(job, span, members, size, 1, 1);
    else if (narrow) NAMED(settle_tile)(job, span, members, size, 1, 2);
    else if (places == 1) NAMED(settle_tile)(job, span, members, size, 0, 1);
    else NAMED(settle_tile)(job, span, members, size, 0, 2);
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
    NAMED(rank_tile)(job, list_at(job, job->lists), members, size, &ahead);
    for (int64_t r = 0; job->radii && r < size; r++)
        note_floors(job, at + r, job->dots + r * list_at(job, job->lists).width, frame->scale);
}

TARGET static void NAMED(visit)(Rank *job, int64_t list, const int64_t *rows, int64_t count) {
    const Ahead nothing = {0};
    for (int64_t at = 0; at < count; at += TILE_ROWS)
        NAMED(rank_tile)(job, list_at(job, list), rows + at, lesser(TILE_ROWS, count - at), &nothing);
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
        for (int64_t list = 0, *start = visits.starts; list < job->lists; list++, start++)
            NAMED(visit)(job, list, visits.rows + *start, start[1] - *start);
        for (int64_t list = 0; job->radii && list < job->lists; list++)
            NAMED(visit)(job, list, job->visits, plan_late_visits(job, list, size));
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
            place(job, job->queries + r, moves->members[i], distance, 0);
        }
    }
    if (is_packed) NAMED(rank_tile)(job, (Span){0, job->packed.slots}, members, size, &ahead);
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

/* Centers and rows as words: scaled offsets from the origin, in bytes or float32. Part of loops.h. */

/* Write a vector's scaled offsets from the origin, and return their squared length. */
INLINE float NAMED(shift)(const Frame *frame, const char *values, const int wide, int64_t dim,
                          float *restrict offsets) {
    const double *doubles = (const double *)values, *origin = frame->origin, scale = frame->scale;
    const float *floats = (const float *)values, *high = frame->high, *low = frame->low;
    Lanes squares = {0};
    float tail = 0;
    int64_t j = 0;
    for (; j + LANES <= dim; j += LANES) {
        if (wide) {
#pragma omp simd
            for (int i = 0; i < LANES; i++)
                offsets[j + i] = (float)((doubles[j + i] - origin[j + i]) * scale);
        } else AT(offsets, j) = (AT(floats, j) - AT(high, j)) * (float)scale - AT(low, j);
        squares += AT(offsets, j) * AT(offsets, j);
    }
    for (int i = 0; i < dim % LANES; i++, j++) {
        offsets[j] = wide ? (float)((doubles[j] - origin[j]) * scale)
                          : (floats[j] - high[j]) * (float)scale - low[j];
        tail += offsets[j] * offsets[j];
    }
    return NAMED(total)(squares) + tail;
}

/* The offsets' squared length, and the least step at which they fit bytes of at most `most`. */
INLINE Terms NAMED(size_up)(const float *offsets, int64_t padded, float most) {
    enum { REGISTERS = ROW_UNIT / LANES };
    /* The greatest sizes and half runs are kept negated, since LESSER needs no branch. */
    Quad norms = {0}, lowest_halves = {0};
    Lanes lowest[REGISTERS] = {0};
    for (int64_t first = 0; first < padded; first += 4 * RUN_WORDS) {
        int64_t end = first + 4 * RUN_WORDS < padded ? first + 4 * RUN_WORDS : padded;
        Lanes squares[REGISTERS] = {0};
        for (int64_t j = first; j < end; j += ROW_UNIT)
            for (int v = 0; v < REGISTERS; v++) {
                Lanes values = ((const Lanes *)(offsets + j))[v];
                squares[v] += values * values;
                lowest[v] = LESSER(lowest[v], (Lanes)((Keys)values | INT32_MIN));
            }
        for (int v = 1; v < REGISTERS; v++) squares[0] += squares[v];
        Quad sums = NAMED(fold)(squares[0]);
        Quad halves = sums + (Quad){sums[1], sums[0], sums[3], sums[2]};
        norms += halves;
        lowest_halves = LESSER_QUAD(lowest_halves, -halves);
    }
    for (int v = 1; v < REGISTERS; v++) lowest[0] = LESSER(lowest[0], lowest[v]);
    float norm = norms[0] + norms[2], half_length = sqrtf(-NAMED(least_of_quad)(lowest_halves));
    Quad steps = {NAMED(least)(lowest[0]) / most, half_length / -MOST_HALF_LENGTH, -LEAST_STEP, 0};
    return (Terms){norm, -NAMED(least_of_quad)(steps), sqrtf(norm), 0};
}

/* Write the offsets as multiples of the step, and return the length of what rounding took off. */
INLINE float NAMED(narrow)(const float *restrict offsets, int64_t padded, float step,
                           int8_t *restrict bytes) {
    /* Adding this to a small float leaves its nearest integer in the lowest bits. */
    const float rounder = 0x1.8p23f, inverse = 1 / step;
    Lanes squares[ROW_UNIT / LANES] = {0};
    for (int64_t j = 0; j < padded; j += ROW_UNIT) {
        Keys rounded[ROW_UNIT / LANES];
        for (int v = 0; v < ROW_UNIT / LANES; v++) {
            Lanes values = ((const Lanes *)(offsets + j))[v], shifted = values * inverse + rounder;
            Lanes rest = values - (shifted - rounder) * step;
            squares[v] += rest * rest;
            rounded[v] = (Keys)shifted - (Keys)((Lanes){0} + rounder);
        }
        STORE_BYTES(bytes + j, rounded);
    }
    for (int v = 1; v < ROW_UNIT / LANES; v++) squares[0] += squares[v];
    return sqrtf(NAMED(total)(squares[0]));
}

/* Up to TILE_ROWS rows. Each step is taken for them all, so that none waits for its own sums. */
INLINE void NAMED(to_words)(const Frame *frame, Points points, const int64_t *rows, int64_t size,
                            int narrow, float most, int32_t *words, Terms *terms) {
    int64_t padded = round_up(points.dim, ROW_UNIT);
    float *offsets = narrow ? frame->offsets : (Word *)words;
    for (int64_t r = 0; narrow && r < size; r++) {
        const char *values = row_at(points, rows[r]);
        if (points.wide) NAMED(shift)(frame, values, 1, points.dim, offsets + r * padded);
        else NAMED(shift)(frame, values, 0, points.dim, offsets + r * padded);
    }
    for (int64_t r = 0; !narrow && r < size; r++) {
        const char *values = row_at(points, rows[r]);
        float norm = points.wide ? NAMED(shift)(frame, values, 1, points.dim, offsets + r * padded)
                                 : NAMED(shift)(frame, values, 0, points.dim, offsets + r * padded);
        terms[r] = (Terms){norm, 1, 0, 0}; /* float32 has a unit of 1, and no error to bound */
    }
    for (int64_t r = 0; narrow && r < size; r++)
        terms[r] = NAMED(size_up)(offsets + r * padded, padded, most);
    for (int64_t r = 0; narrow && r < size; r++)
        terms[r].error = NAMED(narrow)(offsets + r * padded, padded, terms[r].step,
                                       (int8_t *)words + r * padded);
}

TARGET static void NAMED(pack)(const Packed *packed, const Frame *frame) {
    int narrow = is_narrow(packed);
    Bits *words = frame->words;
    for (int64_t slot = 0; slot < packed->slots; slot++) {
        Terms terms = {INFINITY, 0, 0, 0};
        if (packed->members[slot] != packed->count) {
            const double *center = member_at(packed, packed->members[slot]);
            Points row = {(const char *)center, packed->centers.dim, 1};
            NAMED(to_words)(frame, row, &(int64_t){0}, 1, narrow, MOST_CENTER_BYTE, words, &terms);
        } else memset(words, 0, packed->words * sizeof *words);
        for (int64_t j = 0; narrow && j < 4 * packed->words; j++) ((int8_t *)words)[j] += BYTE_ZERO;
        Bits *column = packed->panels + slot / PANEL * PANEL * packed->words + slot % PANEL;
        for (int64_t word = 0; word < packed->words; word++) column[word * PANEL] = words[word];
        packed->norms[slot] = terms.norm;
        packed->steps[slot] = terms.step;
        packed->lengths[slot] = terms.length;
        packed->errors[slot] = terms.error;
    }
}

/* Dot products of bytes for AVX2. The includer defines TARGET. */

typedef uint16_t Shorts __attribute__((vector_size(32)));

TARGET static inline int32_t least_key_avx2(__m256i keys) {
    __m128i half = _mm_min_epi32(_mm256_castsi256_si128(keys), _mm256_extracti128_si256(keys, 1));
    half = _mm_min_epi32(half, _mm_shuffle_epi32(half, 0x4e));
    return _mm_cvtsi128_si32(_mm_min_epi32(half, _mm_shuffle_epi32(half, 0xb1)));
}

/* Four registers of integers that fit a byte. Packing interleaves their halves. */
TARGET static inline void store_bytes_avx2(int8_t *bytes, const __m256i *keys) {
    __m256i packed = _mm256_packs_epi16(_mm256_packs_epi32(keys[0], keys[1]),
                                        _mm256_packs_epi32(keys[2], keys[3]));
    __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    _mm256_storeu_si256((__m256i *)bytes, _mm256_permutevar8x32_epi32(packed, order));
}

/* The two 16-bit sums of a run start here, so that BYTE_ZERO's part cancels as they wrap around. */
TARGET static inline int32_t run_start(const int32_t *run, int64_t words) {
    __m256i sums = _mm256_setzero_si256();
    for (int64_t word = 0; word < words; word += ROW_UNIT / 4) {
        __m256i values = _mm256_loadu_si256((const __m256i *)(run + word));
        sums = _mm256_sub_epi16(sums, _mm256_maddubs_epi16(_mm256_set1_epi8(BYTE_ZERO), values));
    }
    __m128i half = _mm_add_epi16(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    half = _mm_add_epi16(half, _mm_srli_si128(half, 8));
    return _mm_cvtsi128_si32(_mm_add_epi16(half, _mm_srli_si128(half, 4)));
}

/* One run of words, against every panel. */
TARGET static inline __attribute__((always_inline)) void run_avx2(Tile *tile, int64_t first,
                                                                  const int adding) {
    int64_t words = tile->words - first < RUN_WORDS ? tile->words - first : RUN_WORDS;
    int32_t starts[TILE_ROWS];
    const int32_t *rows[TILE_ROWS];
    for (int r = 0; r < TILE_ROWS; r++) {
        rows[r] = tile->rows[r] + first;
        starts[r] = run_start(rows[r], words);
    }
    for (int64_t center = 0; center < tile->width; center += PANEL) {
        const __m256i *line = (const __m256i *)(tile->panels + center * tile->words) + 2 * first;
        Shorts sums[TILE_ROWS][2];
        fetch_some(&tile->ahead);
        for (int r = 0; r < TILE_ROWS; r++)
            sums[r][0] = sums[r][1] = (Shorts)_mm256_set1_epi32(starts[r]);
        for (int64_t word = 0; word < words; word++, line += 2) {
            __m256i left = _mm256_loadu_si256(line), right = _mm256_loadu_si256(line + 1);
            for (int r = 0; r < TILE_ROWS; r++) {
                __m256i values = _mm256_set1_epi32(rows[r][word]);
                sums[r][0] += (Shorts)_mm256_maddubs_epi16(left, values);
                sums[r][1] += (Shorts)_mm256_maddubs_epi16(right, values);
                /* Left to itself, the compiler reorders these and runs out of registers. */
                __asm__("" : "+x"(sums[r][0]), "+x"(sums[r][1]));
            }
        }
        for (int r = 0; r < TILE_ROWS; r++)
            for (int side = 0; side < 2; side++) {
                __m256i *out = (__m256i *)((int32_t *)tile->dots + r * tile->stride + center) + side;
                __m256i wide = _mm256_madd_epi16((__m256i)sums[r][side], _mm256_set1_epi16(1));
                *out = adding ? _mm256_add_epi32(*out, wide) : wide;
            }
    }
}

TARGET static void byte_dots_avx2(Tile *tile) {
    run_avx2(tile, 0, 0);
    for (int64_t first = RUN_WORDS; first < tile->words; first += RUN_WORDS)
        run_avx2(tile, first, 1);
}

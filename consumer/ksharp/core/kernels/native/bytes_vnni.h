/* Dot products of bytes for AVX-512 VNNI. The includer defines TARGET. */

enum { VNNI_PANELS = 4 }; /* at once: 24 sums, of 32 registers */

TARGET static inline __attribute__((always_inline)) void
panels_vnni(Tile *tile, int64_t center, const int count, const int32_t *starts) {
    const int32_t *line = tile->panels + center * tile->words;
    __m512i sums[TILE_ROWS][VNNI_PANELS], centers[VNNI_PANELS];
    for (int r = 0; r < TILE_ROWS; r++)
        for (int p = 0; p < count; p++) sums[r][p] = _mm512_set1_epi32(starts[r]);
    for (int64_t word = 0; word < tile->words; word++, line += PANEL) {
        if (word % 4 == 0) fetch_some(&tile->ahead);
        for (int p = 0; p < count; p++)
            centers[p] = _mm512_loadu_si512(line + p * PANEL * tile->words);
        for (int r = 0; r < TILE_ROWS; r++) {
            __m512i values = _mm512_set1_epi32(tile->rows[r][word]);
            for (int p = 0; p < count; p++)
                sums[r][p] = _mm512_dpbusd_epi32(sums[r][p], centers[p], values);
        }
    }
    for (int r = 0; r < TILE_ROWS; r++)
        for (int p = 0; p < count; p++)
            _mm512_storeu_si512((int32_t *)tile->dots + r * tile->stride + center + p * PANEL,
                                sums[r][p]);
}

TARGET static void byte_dots_vnni(Tile *tile) {
    int32_t starts[TILE_ROWS];
    for (int r = 0; r < TILE_ROWS; r++) starts[r] = -excess(tile->rows[r], tile->words);
    for (int64_t center = 0, left = tile->width / PANEL; left;) {
        /* A panel alone would wait for its own sums, so five go as three and two. */
        int64_t count = left <= VNNI_PANELS ? left : VNNI_PANELS - (left == VNNI_PANELS + 1);
        if (count == VNNI_PANELS) panels_vnni(tile, center, VNNI_PANELS, starts);
        else if (count == 3) panels_vnni(tile, center, 3, starts);
        else if (count == 2) panels_vnni(tile, center, 2, starts);
        else panels_vnni(tile, center, 1, starts);
        center += count * PANEL, left -= count;
    }
}

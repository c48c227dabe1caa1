/* Dot products of bytes for ARM's dot product extension. The includer defines TARGET. */

enum { QUARTERS = PANEL / 4 }; /* registers in a panel's line */

TARGET static void byte_dots_arm(Tile *tile) {
    int32_t starts[TILE_ROWS];
    for (int r = 0; r < TILE_ROWS; r++) starts[r] = -excess(tile->rows[r], tile->words);
    const int32_t *line = tile->panels;
    for (int64_t center = 0; center < tile->width; center += PANEL) {
        int32x4_t sums[TILE_ROWS][QUARTERS];
        for (int r = 0; r < TILE_ROWS; r++)
            for (int q = 0; q < QUARTERS; q++) sums[r][q] = vdupq_n_s32(starts[r]);
        for (int64_t word = 0; word < tile->words; word++, line += PANEL) {
            if (word % RUN_WORDS == 0) fetch_some(&tile->ahead);
            for (int r = 0; r < TILE_ROWS; r++) {
                int8x16_t values = vreinterpretq_s8_s32(vld1q_dup_s32(tile->rows[r] + word));
                for (int q = 0; q < QUARTERS; q++) {
                    int8x16_t centers = vreinterpretq_s8_s32(vld1q_s32(line + 4 * q));
                    sums[r][q] = vdotq_s32(sums[r][q], centers, values);
                }
            }
        }
        for (int r = 0; r < TILE_ROWS; r++)
            for (int q = 0; q < QUARTERS; q++)
                vst1q_s32((int32_t *)tile->dots + r * tile->stride + center + 4 * q, sums[r][q]);
    }
}

/* Dot products of bytes. Every instruction set gives the same integers.
 *
 * A word is four dimensions of one vector. A panel is PANEL centers, word by word, so that one
 * cache line holds the same word of them all. Rows are signed. Centers are stored with BYTE_ZERO
 * added, which makes them valid both as signed bytes (for ARM) and as unsigned ones (for x86). */

enum {
    PANEL = 16,
    TILE_ROWS = 6, /* with two registers of centers, they fill AVX2's sixteen */
    BYTE_ZERO = 64,
    MOST_CENTER_BYTE = 63,
    MOST_ROW_BYTE = 127,
    /* AVX2 is twice as fast if it sums in 16 bits, which it does over a run of words: the first
     * halves of the words in one sum, and the second halves in another. Vectors are scaled so that
     * neither half of a run is longer than this. Rounding adds at most 4, and 181² < 2¹⁵. */
    RUN_WORDS = 32,
    MOST_HALF_LENGTH = 176,
    ROW_UNIT = 32,   /* rows are padded with zeros to a multiple of so many dimensions */
};

/* The rows that will be read next, to be fetched a little at a time. They may lie apart. */
typedef struct {
    const char *rows[TILE_ROWS];
    int64_t fetched, bytes; /* of each */
} Ahead;

/* dots[r * stride + c] is to be the product of rows[r] and center c of the panels. */
typedef struct {
    const int32_t *rows[TILE_ROWS], *panels;
    int64_t words, width, stride; /* width is the number of centers, in whole panels */
    void *dots;
    Ahead ahead;
} Tile;

static inline void fetch_some(Ahead *ahead) {
    if (ahead->fetched >= ahead->bytes) return;
    for (int r = 0; r < TILE_ROWS; r++) __builtin_prefetch(ahead->rows[r] + ahead->fetched, 0, 3);
    ahead->fetched += CACHE_LINE;
}

/* What BYTE_ZERO adds to each product with this row. Its padding saves the loop a tail. */
static inline __attribute__((always_inline)) int32_t excess(const int32_t *row, int64_t words) {
    int32_t sums[ROW_UNIT / 4] = {0}, sum = 0;
    for (int64_t word = 0; word < words; word += ROW_UNIT / 4)
#pragma omp simd
        for (int i = 0; i < ROW_UNIT / 4; i++) {
            uint32_t bytes = (uint32_t)row[word + i] ^ 0x80808080u; /* each byte plus 128 */
            uint32_t pairs = (bytes & 0xff00ff) + (bytes >> 8 & 0xff00ff);
            sums[i] += (int32_t)((pairs & 0xffff) + (pairs >> 16)) - 4 * 128;
        }
    for (int i = 0; i < ROW_UNIT / 4; i++) sum += sums[i];
    return BYTE_ZERO * sum;
}

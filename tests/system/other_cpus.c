/* Checks the search without Python, so that it can run on an emulated CPU. It prints the name of
 * the build that it checked. With EMULATE_VNNI, SIMDe's plain C stands in for AVX-512. */

#include <stdio.h>

#include "builds.h"

#ifdef EMULATE_VNNI
#include <simde/x86/avx512.h>
#define __m512i simde__m512i
#define _mm512_set1_epi32 simde_mm512_set1_epi32
#define _mm512_loadu_si512 simde_mm512_loadu_si512
#define _mm512_storeu_si512 simde_mm512_storeu_si512
#define _mm512_dpbusd_epi32 simde_mm512_dpbusd_epi32
#define VNNI_PANELS EMULATED_PANELS
#define panels_vnni panels_emulated
#define byte_dots_vnni byte_dots_emulated
#define TARGET
#include "bytes_vnni.h"
#endif

enum { ROWS = 40, PLACES = 2 };

static double noise(void) { return 2 * drand48() - 1; }

static double direct(const float *row, const double *center, int64_t dim) {
    double sum = 0;
    for (int64_t j = 0; j < dim; j++) sum += (row[j] - center[j]) * (row[j] - center[j]);
    return sum;
}

/* How many answers are wrong. With `signs` the products are as large as they can be. */
static int check(Build build, int64_t count, int64_t dim, int narrow, int signs, float tolerance,
                 int64_t places) {
    int64_t slots = round_up(count, PANEL), words = narrow ? (dim + 3) / 4 : dim;
    double *centers = lines(8 * count * dim), *origin = calloc(dim, 8), distances[ROWS * PLACES];
    float *points = lines(4 * ROWS * dim), *terms = lines(16 * slots);
    int64_t *members = lines(8 * slots), starts[] = {0, slots}, labels[ROWS * PLACES];
    for (int64_t i = 0; i < count * dim; i++)
        centers[i] = signs ? copysign(1, noise()) + noise() / 100 : noise();
    for (int64_t i = 0; i < ROWS * dim; i++)
        points[i] = signs ? (i / dim % 2 ? 2 : -2) * centers[i % (count * dim)] : noise();
    for (int64_t slot = 0; slot < slots; slot++) members[slot] = slot < count ? slot : count;

    Packed packed = {{(char *)centers, dim, 1}, {0}, count, slots, words, members,
                     lines(4 * slots * words), terms, terms + slots, terms + 2 * slots,
                     terms + 3 * slots};
    Rank job = {.points = {(char *)points, dim, 0}, .packed = packed, .size = ROWS,
                .places = places, .starts = starts, .tolerance = tolerance, .unit = 1,
                .labels = labels, .distances = distances, .byte_dots = build.byte_dots};
    Frame frame = make_frame(origin, 1, dim);
    begin_job(&job, slots);
    build.loops->pack(&packed, &frame);
    build.loops->rank(&job, &frame);

    int wrong = 0;
    for (int64_t i = 0; i < ROWS * places; i++) {
        const float *row = points + i / places * dim;
        double own = direct(row, centers + labels[i] * dim, dim), slack = tolerance + 1e-12;
        int64_t nearer = 0;
        for (int64_t c = 0; c < count; c++)
            nearer += direct(row, centers + c * dim, dim) < own * (1 - slack);
        wrong += nearer > i % places || !(fabs(distances[i] - own) <= slack * own);
    }
    return wrong + (places > 1 && labels[0] == labels[1]);
}

int main(void) {
    Build build = find_build(NULL);
#ifdef EMULATE_VNNI
    build.name = "vnni", build.byte_dots = byte_dots_emulated;
#endif
    const int64_t shapes[][2] = {{2, 5}, {16, 32}, {70, 37}, {150, 144}, {33, 390}};
    int wrong = 0;
    for (int shape = 0; shape < 5; shape++)
        for (int narrow = 0; narrow <= (build.byte_dots != NULL); narrow++) {
            int64_t count = shapes[shape][0], dim = shapes[shape][1];
            for (int places = 1; places <= PLACES; places++)
                wrong += check(build, count, dim, narrow, 0, 0, places) +
                         check(build, count, dim, narrow, 1, 0, places) +
                         check(build, count, dim, narrow, 0, 0.02f, places);
        }
    printf("%s, %d wrong\n", build.name, wrong);
    return 0;
}

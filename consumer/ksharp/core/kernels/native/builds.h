/* The loops for each instruction set, and the choice among them. Nothing here needs Python. */

#include "jobs.h"
#include "bytes.h"
#include "ranking.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

typedef struct {
    void (*reassign)(Rank *, Frame *, const Reassign *);
    void (*pool)(const Pool *);
    void (*measure)(const Measure *);
    void (*pack)(const Packed *, const Frame *);
    void (*rank)(Rank *, const Frame *);
    void (*unit)(Points, int64_t, char *);
    void (*huber)(Points, int64_t, const double *, const int64_t *, double, double *);
} Loops;

typedef struct {
    const char *name;
    int runs; /* on this CPU */
    const Loops *loops;
    void (*byte_dots)(Tile *); /* NULL where bytes would be no faster than float32 */
} Build;

#define NAMED(name) name##_baseline
#define TARGET
#define LANES 4
#if defined(__x86_64__)
#define BITS(keys) _mm_movemask_ps((__m128)(keys))
#define LESSER_QUAD _mm_min_ps
#elif defined(__aarch64__)
#define BITS(keys) vaddvq_s32((int32x4_t)((keys) & (Keys){1, 2, 4, 8}))
#define LESSER_QUAD vminq_f32
#else
#define BITS(keys) (((keys)[0] & 1) | ((keys)[1] & 2) | ((keys)[2] & 4) | ((keys)[3] & 8))
#define LESSER_QUAD(one, other) choose_baseline((one) < (other), one, other)
#endif
#define LESSER LESSER_QUAD
#include "loops.h"

#if defined(__x86_64__)
#define NAMED(name) name##_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 8
#define BITS(keys) _mm256_movemask_ps((__m256)(keys))
#define LESSER _mm256_min_ps
#define LESSER_KEYS(one, other) (Keys) _mm256_min_epi32((__m256i)(one), (__m256i)(other))
#define LEAST_KEY(keys) least_key_avx2((__m256i)(keys))
#define STORE_BYTES(bytes, keys) store_bytes_avx2(bytes, (const __m256i *)(keys))
#include "bytes_avx2.h"
#include "loops.h"

#define NAMED(name) name##_avx512
#define TARGET __attribute__((target("avx512f,avx512vl,avx512dq,avx512bw,fma")))
#define LANES 16
#define BITS(keys) _mm512_movepi32_mask((__m512i)(keys))
#define LESSER _mm512_min_ps
#define LESSER_KEYS(one, other) (Keys) _mm512_min_epi32((__m512i)(one), (__m512i)(other))
#define LEAST_KEY(keys) _mm512_reduce_min_epi32((__m512i)(keys))
#define STORE_BYTES(bytes, keys)                                                                   \
    for (int v = 0; v < 2; v++)                                                                    \
    _mm_storeu_si128((__m128i *)(bytes) + v, _mm512_cvtepi32_epi8((__m512i)(keys)[v]))
#include "loops.h"

#define TARGET __attribute__((target("avx512f,avx512bw,avx512vnni")))
#include "bytes_vnni.h"
#undef TARGET

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#ifdef __clang__
#define TARGET __attribute__((target("dotprod")))
#else
#define TARGET __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
#include "bytes_arm.h"
#undef TARGET

#elif defined(__ARM_FEATURE_DOTPROD)
#define TARGET
#include "bytes_arm.h"
#undef TARGET
#endif

/* The build of that name or, given NULL, the fastest. It has no name if this CPU cannot run it. */
static Build find_build(const char *name) {
#if defined(__x86_64__)
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    int avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512bw");
#endif
    const Build builds[] = {
#if defined(__x86_64__)
        {"vnni", avx512 && __builtin_cpu_supports("avx512vnni"), &loops_avx512, byte_dots_vnni},
        {"avx512", avx512, &loops_avx512, byte_dots_avx2},
        {"avx2", avx2, &loops_avx2, byte_dots_avx2},
#elif defined(__aarch64__) && defined(__linux__)
        {"dotprod", !!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP), &loops_baseline, byte_dots_arm},
#elif defined(__ARM_FEATURE_DOTPROD)
        {"dotprod", 1, &loops_baseline, byte_dots_arm},
#endif
        {"baseline", 1, &loops_baseline, NULL},
    };
    for (size_t i = 0; i < sizeof builds / sizeof *builds; i++)
        if (builds[i].runs && (!name || !strcmp(name, builds[i].name))) return builds[i];
    return (Build){0};
}

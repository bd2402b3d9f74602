/* Compiles loops.h for each instruction set, and finds those that this processor has. */
#include "native.h"

#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

INLINE int32_t bits32(float x) { int32_t b; memcpy(&b, &x, 4); return b; }
INLINE int64_t bits64(double x) { int64_t b; memcpy(&b, &x, 8); return b; }
INLINE float from_bits32(uint32_t b) { float x; memcpy(&x, &b, 4); return x; }
INLINE double from_bits(uint64_t b) { double x; memcpy(&x, &b, 8); return x; }

/* Compilers turn a clip at constants into compares and blends, which cost more than min and max. */
static const volatile double margin = 1e-12, long_floor = -300;
static const volatile float short_floor = -40;

/* The default grids, as docs/stat-files.md defines them. `steps` counts 256ths of an octave down from 1/4. */
INLINE int32_t probability_bucket(int32_t steps, int inner, int upper) {
    /* With masks, since compilers vectorise `inner ? a : b` by working out all that follows it twice. */
    int32_t outer = inner - 1, seven_knees = 7 * 2048 + (outer & 7 * (4608 - 2048)), last = 2559 + (outer & 3072);
    int32_t depth = MIN(MIN(steps, (steps + seven_knees) >> 3), last);
    return (5632 + (depth ^ outer)) ^ (-upper & 16383);
}

/* `steps` counts 64ths of an octave up from 2^-20. */
INLINE int32_t logit_bucket(int32_t steps, int32_t linear, int negative) {
    int32_t depth = MIN(MAX(steps, 0), 3071) + linear;
    return negative ? 8191 - depth : 8192 + depth;
}

#define NAME(x) x##_baseline
#define LABEL "baseline"
#define LANES 4
#define TARGET
#define MULADD(a, b, c) ((a) * (b) + (c))
#define MULADDF MULADD
#include "loops.h"

#if defined(__x86_64__)
#define NAME(x) x##_avx2
#define LABEL "avx2"
#define LANES 8
#define TARGET __attribute__((target("avx2,fma")))
#define MULADD __builtin_fma
#define MULADDF __builtin_fmaf
#include "loops.h"

#define NAME(x) x##_avx512
#define LABEL "avx512"
#define LANES 16
#define TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,fma")))
#define MULADD __builtin_fma
#define MULADDF __builtin_fmaf
#include "loops.h"
#endif

int supported_loops(const Loops *best_first[3]) {
    int count = 0;
#if defined(__x86_64__)
#define HAS __builtin_cpu_supports
    if (HAS("avx512f") && HAS("avx512dq") && HAS("avx512bw") && HAS("avx512vl"))
        best_first[count++] = &table_avx512;
    if (HAS("avx2") && HAS("fma")) best_first[count++] = &table_avx2;
#endif
    best_first[count++] = &table_baseline;
    return count;
}

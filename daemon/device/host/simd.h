/* How the host's loops reach the processor's vector units. */
#pragma once

/* Elementwise loops work on whole chunks of this many elements, the most that any vector holds. So
 * they have no scalar remainder, whose math functions would round differently. */
#define LANES 64

#define CACHE_LINE 64 /* bytes */

/* Compiles a function for each level of x86-64; the loader picks the best that the processor has.
 * It must be static, or it would be exported. Sanitized code is not vectorised, so there this would
 * only slow the build. */
#if defined __x86_64__ && __GNUC__ >= 12 && !defined __SANITIZE_ADDRESS__ &&                       \
    !defined __SANITIZE_THREAD__
#define FOR_EACH_PROCESSOR                                                                         \
    __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FOR_EACH_PROCESSOR
#endif

/* For a function that is compiled anew for each set of constant arguments. */
#define SPECIALISED static inline __attribute__((always_inline))

/* A loop over `lane` whose iterations are independent. */
#define EACH_LANE(count) _Pragma("omp simd") for (int64_t lane = 0; lane < (count); lane++)

/* Calls a SPECIALISED function with an element's size, in bytes, as its last argument. */
#define WITH_CONSTANT_SIZE(size, function, ...)                                                    \
    ((size) == 1   ? function(__VA_ARGS__, 1)                                                      \
     : (size) == 2 ? function(__VA_ARGS__, 2)                                                      \
     : (size) == 4 ? function(__VA_ARGS__, 4)                                                      \
     : (size) == 8 ? function(__VA_ARGS__, 8)                                                      \
                   : function(__VA_ARGS__, 16))

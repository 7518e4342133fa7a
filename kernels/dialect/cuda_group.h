/* Threads, groups and the argument table, for CUDA. Groups run along x and jobs along y. */

#define GLOBAL
#define LOCAL
#define LOCAL_STORAGE __shared__
#define ROLLED _Pragma("unroll 1")

#define THREAD ((i32)threadIdx.x)
#define GROUP (first_group + blockIdx.x)
#define JOB blockIdx.y
#define BARRIER() __syncthreads()
#define PREFETCH(at) asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(at)))
#define PAUSE() __nanosleep(100)

/* A kernel may be started while the one before it still runs, which hides the time that starting
 * takes. It must read nothing until then, so nothing may be `__restrict__`: such loads move. Only
 * one that AWAITS_LATER reads its table and inputs first, unless they are still `arriving`. */
#define AWAITS_LATER 0
INLINE void await_previous_kernel(void) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/* The table holds whole addresses, so a kernel takes no slabs. */
#define SLAB(n)
#define PARAMETERS                                                                                 \
    const u64 *table, u64 first_word, u32 row_words, u32 jobs, u32 first_group, u32 arriving
#define LAUNCH_BOUNDS GROUP_SIZE
#define GROUPS_TOGETHER
#define KERNEL(slabs)                                                                              \
    INLINE void body(PARAMETERS);                                                                  \
    extern "C" __global__ void GROUPS_TOGETHER __launch_bounds__(LAUNCH_BOUNDS) run(PARAMETERS) {  \
        if (!AWAITS_LATER || arriving)                                                             \
            await_previous_kernel();                                                               \
        body(table, first_word, row_words, jobs, first_group, arriving);                           \
    }                                                                                              \
    INLINE void body(PARAMETERS)
#define SLAB_OF(n) nullptr
#define LOCATE(T, slab, address) ((T *)__cvta_global_to_generic(address))
#define ADDRESS(T, n, word) LOCATE(T, SLAB_OF(n), arguments[word])

/* For memory that is read once, in order: it displaces nothing in the first cache, and its
 * neighbours are fetched into the second. */
INLINE uint4 load_once(const uint4 *at) {
#if __CUDA_ARCH__ >= 800
    u32 x, y, z, w;
    asm volatile("ld.global.L1::no_allocate.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                 : "l"(__cvta_generic_to_global(at)));
    return make_uint4(x, y, z, w);
#else
    return *at;
#endif
}

/* This many threads can exchange values without a barrier. */
#define WARP 32

/* The value that thread THREAD ^ distance passes. */
template <typename Value> INLINE Value exchange_in_warp(Value value, int distance) {
    u32 words[(sizeof value + 3) / 4] = {};
    memcpy(words, &value, sizeof value);
    UNROLLED for (u32 &word : words) word = __shfl_xor_sync(~0u, word, distance);
    memcpy(&value, words, sizeof value);
    return value;
}

/* The word that this thread of the warp passes. */
#define word_in_warp(word, thread) __shfl_sync(~0u, word, thread)

/* See skinny/mma.h. */
#if __CUDA_ARCH__ >= 800
/* A copy, made by a factor of 1 that the assembler cannot see. It would otherwise gather the words
 * of an operand into neighbouring registers again for each use. */
#define kept_copy(word) ((word)*blockDim.y)
#define NATIVE_MMA(T, d, a, b) MMA_OF_TYPE(T, d, a, b)
#define MMA_OF_TYPE(T, d, a, b)                                                                    \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." #T "." #T ".f32 "                        \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                  \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
#endif

#define atomic_add_i64(at, value) atomicAdd((u64 *)(at), (u64)(value))
#define atomic_maximum_i64(at, value) atomicMax(at, value)

/* Threads, groups and the argument table, for CUDA. Groups run along x and jobs along y. */

#define GLOBAL
#define LOCAL
#define LOCAL_STORAGE __shared__
#define ROLLED _Pragma("unroll 1")

#define THREAD ((i32)threadIdx.x)
#define GROUP (first_group + blockIdx.x)
#define JOB blockIdx.y
#define BARRIER() __syncthreads()

/* A kernel may be started while the one before it still runs, which hides the time that starting
 * takes. It must read nothing until then, so nothing may be `__restrict__`: such loads move. */
INLINE void await_previous_kernel(void) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/* The table holds whole addresses, so a kernel takes no slabs. */
#define SLAB(n)
#define PARAMETERS const u64 *table, u64 first_word, u32 row_words, u32 jobs, u32 first_group
#define KERNEL(slabs)                                                                              \
    INLINE void body(PARAMETERS);                                                                  \
    extern "C" __global__ void __launch_bounds__(GROUP_SIZE) run(PARAMETERS) {                     \
        await_previous_kernel();                                                                   \
        body(table, first_word, row_words, jobs, first_group);                                     \
    }                                                                                              \
    INLINE void body(PARAMETERS)
#define ADDRESS(T, n, word) ((T *)__cvta_global_to_generic(arguments[word]))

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

#define atomic_add_i64(at, value) atomicAdd((u64 *)(at), (u64)(value))
#define atomic_maximum_i64(at, value) atomicMax(at, value)

/* Threads, groups and the argument table, for CUDA. Groups run along x and jobs along y. */

#define GLOBAL
#define LOCAL
#define LOCAL_STORAGE __shared__
#define ROLLED _Pragma("unroll 1")

#define THREAD ((i32)threadIdx.x)
#define GROUP blockIdx.x
#define JOB blockIdx.y
#define BARRIER() __syncthreads()

/* The table holds whole addresses, so a kernel takes no slabs. */
#define SLAB(n)
#define KERNEL(slabs)                                                                              \
    extern "C" __global__ void __launch_bounds__(GROUP_SIZE)                                       \
        run(const u64 *__restrict__ table, u64 first_word, u32 row_words)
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

/* Threads, groups and the argument table, for OpenCL. Groups run along x and jobs along y. */

#define GLOBAL __global
#define LOCAL __local
#define LOCAL_STORAGE __local
#define ROLLED _Pragma("unroll 1")

#define THREAD ((i32)get_local_id(0))
#define GROUP (first_group + (u32)get_group_id(0))
#define JOB ((u32)get_group_id(1))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)

/* Memory can only be reached through an argument, so the table holds offsets into these. */
#define SLAB(n) , __global u8 *slab##n
#define KERNEL(slabs)                                                                              \
    __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void run(                     \
        __global const u64 *table, u64 first_word, u32 row_words, u32 jobs, u32 first_group slabs)
#define SLAB_OF(n) slab##n
#define LOCATE(T, slab, address) ((__global T *)((slab) + (address)))
#define ADDRESS(T, n, word) LOCATE(T, SLAB_OF(n), arguments[word])

#define await_previous_kernel()
#define load_once(at) (*(at))
#define make_uint4 (uint4)

/* OpenCL 1.2 has no sub-groups. */
#define WARP 1
#define exchange_in_warp(value, distance) (value)

#if defined cl_khr_int64_base_atomics && defined cl_khr_int64_extended_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#define atomic_add_i64(at, value) atom_add(at, value)
#define atomic_maximum_i64(at, value) atom_max(at, value)
#endif

/* What the rest of kernels/ needs from its language, for OpenCL C 1.2. */

#pragma OPENCL FP_CONTRACT OFF

typedef char i8;
typedef uchar u8;
typedef short i16;
typedef ushort u16;
typedef int i32;
typedef uint u32;
typedef long i64;
typedef ulong u64;
typedef float f32;

#define UNROLLED _Pragma("unroll")
#define INLINE static inline __attribute__((always_inline))

INLINE u32 bits_of_f32(f32 a) {
    return as_uint(a);
}

INLINE f32 f32_of_bits(u32 a) {
    return as_float(a);
}

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_F64 1
typedef double f64;

INLINE u64 bits_of_f64(f64 a) {
    return as_ulong(a);
}

INLINE f64 f64_of_bits(u64 a) {
    return as_double(a);
}
#else
#define HAS_F64 0
#endif

INLINE u16 narrow_to_f16(f32 a) {
    u16 bits;
    vstore_half_rte(a, 0, (__private half *)&bits);
    return bits;
}

INLINE f32 widen_from_f16(u16 bits) {
    return vload_half(0, (__private half *)&bits);
}

/* The template for the eight integer types. Whatever could overflow is computed in u64, where it
 * wraps; compilers narrow that to the width of T. */

#include "scalar/exact.h"

#define IS_SIGNED ((T)-1 < (T)1)
#define WIDTH (8 * sizeof(T))
#define LOWEST ((T)((u64)IS_SIGNED << (WIDTH - 1)))
#define HIGHEST ((T) ~(u64)LOWEST)

/* Compilers warn about a < 0 for an unsigned T. */
PREDICATE(is_negative) { return a < 1 && a != 0; }
PREDICATE(is_minus_one) { return IS_SIGNED && a == (T)-1; }

BINARY(add) { return (T)((u64)a + (u64)b); }
BINARY(subtract) { return (T)((u64)a - (u64)b); }
BINARY(multiply) { return (T)((u64)a * (u64)b); }
UNARY(negative) { return FN(subtract)(0, a); }
UNARY(positive) { return a; }
UNARY(square) { return FN(multiply)(a, a); }
UNARY(sign) { return (T)((a > 0) - FN(is_negative)(a)); }
UNARY(abs) { return FN(multiply)(a, FN(sign)(a)); } /* Oclgrind lacks what a choice compiles to. */
UNARY(relu) { return FN(maximum)(a, 0); }
UNARY(round) { return a; }
UNARY(round_away) { return a; }
UNARY(conj) { return a; }
INLINE u64 FN(order_key)(T a) { return (u64)a - (u64)LOWEST; }

/* Division traps on 0, and on -1 when a is LOWEST. */
BINARY(fmod) { return b == 0 || FN(is_minus_one)(b) ? (T)0 : (T)(a % b); }

/* Whether a truncating division by b that leaves the remainder a has rounded up. */
RELATION(rounded_up) { return a != 0 && FN(is_negative)(a) != FN(is_negative)(b); }

BINARY(remainder) {
    T rest = FN(fmod)(a, b);
    return FN(rounded_up)(rest, b) ? (T)(rest + b) : rest;
}

BINARY(floor_divide) {
    if (b == 0 || FN(is_minus_one)(b))
        return FN(multiply)(a, b);
    return (T)(a / b - FN(rounded_up)((T)(a % b), b));
}

BINARY(pow) {
    if (FN(is_negative)(b))
        return a != 1 && !FN(is_minus_one)(a) ? (T)0 : b & 1 ? a : (T)1;
    T power = 1;
    for (; b != 0; b = (T)(b >> 1), a = FN(square)(a))
        if (b & 1)
            power = FN(multiply)(power, a);
    return power;
}

UNARY(bitwise_invert) { return (T)~a; }
BINARY(bitwise_left_shift) { return (u64)b < WIDTH ? (T)((u64)a << b) : (T)0; }
BINARY(bitwise_right_shift) { return (u64)b < WIDTH ? (T)(a >> b) : (T)-FN(is_negative)(a); }

/* Where F cannot hold HIGHEST it rounds up, to the first value that is out of range. */
#define SATURATE(F) (a >= (F)HIGHEST ? HIGHEST : a > (F)LOWEST ? (T)a : a == a ? LOWEST : (T)0)
CAST_FROM(i64) { return (T)a; }
CAST_FROM(u64) { return (T)a; }
CAST_FROM(f32) { return SATURATE(f32); }
#if HAS_F64
CAST_FROM(f64) { return SATURATE(f64); }
#endif

#if JOIN(IS_WORD_, T)
#include "scalar/philox.h"
#endif

#undef SATURATE
#undef HIGHEST
#undef LOWEST
#undef WIDTH
#undef IS_SIGNED
#undef T

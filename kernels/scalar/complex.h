/* The template for c64 and c128. Branch cuts, zeros, infinities and NaNs are as the Array API has
 * them. `x - x` stands for a NaN where x is not finite. */

#define R JOIN(PART_, T)
#define LITERAL JOIN(LITERAL_, R)
#define PAIR JOIN(make_complex_, R)
#define LN_2 LITERAL(0.69314718055994531)
#define HALF_PI LITERAL(1.5707963267948966)

RELATION(equal) { return a.re == b.re && a.im == b.im; }
RELATION(not_equal) { return !FN(equal)(a, b); }
PREDICATE(isnan) { return isnan(a.re) || isnan(a.im); }
PREDICATE(isinf) { return isinf(a.re) || isinf(a.im); }
PREDICATE(isfinite) { return isfinite(a.re) && isfinite(a.im); }
PREDICATE(is_zero) { return a.re == 0 && a.im == 0; }
INLINE T FN(where)(b8 a, T b, T c) { return PAIR(a ? b.re : c.re, a ? b.im : c.im); }

INLINE R FN(real)(T a) { return a.re; }
INLINE R FN(imag)(T a) { return a.im; }
INLINE R FN(abs)(T a) { return JOIN(hypot_, R)(a.re, a.im); }
INLINE R FN(angle)(T a) { return atan2(a.im, a.re); }
UNARY(conj) { return PAIR(a.re, -a.im); }
UNARY(negative) { return PAIR(-a.re, -a.im); }
UNARY(positive) { return a; }
UNARY(round) { return PAIR(rint(a.re), rint(a.im)); }
UNARY(times_i) { return PAIR(-a.im, a.re); }
UNARY(over_i) { return PAIR(a.im, -a.re); }
INLINE T FN(scale)(T a, R factor) { return PAIR(a.re * factor, a.im * factor); }

BINARY(add) { return PAIR(a.re + b.re, a.im + b.im); }
BINARY(subtract) { return PAIR(a.re - b.re, a.im - b.im); }
BINARY(multiply) { return PAIR(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re); }
UNARY(square) { return FN(multiply)(a, a); }

/* Smith's method, which never squares a part of b. */
BINARY(divide) {
    if (FN(is_zero)(b))
        return PAIR(a.re / fabs(b.re), a.im / fabs(b.re));
    if (fabs(b.re) < fabs(b.im)) {
        a = FN(over_i)(a);
        b = FN(over_i)(b);
    }
    R ratio = b.im / b.re, divisor = b.re + b.im * ratio;
    return PAIR((a.re + a.im * ratio) / divisor, (a.im - a.re * ratio) / divisor);
}

UNARY(reciprocal) { return FN(divide)(PAIR(1, 0), a); }

/* An even power of two that takes a away from overflow and from the subnormal numbers. */
INLINE R FN(safe_scale)(T a) {
    return fabs(a.re) > 1 || fabs(a.im) > 1 ? LITERAL(0.25) : (R)((u64)1 << 54);
}

UNARY(sign) {
    if (FN(is_zero)(a))
        return PAIR(0, 0);
    if (isinf(a.re) && isfinite(a.im))
        return PAIR(copysign((R)1, a.re), 0);
    if (isinf(a.im) && isfinite(a.re))
        return PAIR(0, copysign((R)1, a.im));
    a = FN(scale)(a, FN(safe_scale)(a));
    R length = FN(abs)(a);
    return PAIR(a.re / length, a.im / length);
}

UNARY(sqrt) {
    if (isinf(a.im) || FN(is_zero)(a))
        return PAIR(fabs(a.im), a.im);
    R factor = FN(safe_scale)(a);
    T scaled = FN(scale)(a, factor);
    R larger = sqrt((fabs(scaled.re) + FN(abs)(scaled)) / 2) / sqrt(factor);
    R smaller = fabs(a.im) / (2 * larger);
    return a.re < 0 ? PAIR(smaller, copysign(larger, a.im)) : PAIR(larger, copysign(smaller, a.im));
}

/* factor * exp(a). A large exp(a.re) is applied in two halves, as it may overflow by itself. */
INLINE T FN(scaled_exp)(T a, R factor) {
    if (isinf(a.re) && !isfinite(a.im))
        return a.re < 0 ? PAIR(0, 0) : PAIR(a.re, a.im - a.im);
    R first = exp(a.re > 80 ? a.re / 2 : a.re), second = a.re > 80 ? first : (R)1;
    first *= factor;
    return PAIR(first * cos(a.im) * second, a.im == 0 ? a.im : first * sin(a.im) * second);
}

UNARY(exp) { return FN(scaled_exp)(a, 1); }

UNARY(expm1) {
    T power = FN(exp)(a);
    R sine = sin(a.im / 2);
    b8 cancels = fabs(a.re) < 1 && !FN(is_zero)(a);
    return PAIR(cancels ? expm1(a.re) * cos(a.im) - 2 * sine * sine : power.re - 1, power.im);
}

/* log(abs(a)), without overflow, and accurate near the unit circle. */
INLINE R FN(log_abs)(T a) {
    if (!FN(isfinite)(a) || FN(is_zero)(a))
        return log(FN(abs)(a));
    R larger = fmax(fabs(a.re), fabs(a.im)), smaller = fmin(fabs(a.re), fabs(a.im));
    if (2 * larger > 1 && larger < 2)
        return log1p(fma(smaller, smaller, fma(larger, larger, (R)-1))) / 2;
    R ratio = smaller / larger;
    return log(larger) + log1p(ratio * ratio) / 2;
}

UNARY(log) { return PAIR(FN(log_abs)(a), FN(angle)(a)); }
UNARY(log2) { return FN(scale)(FN(log)(a), LITERAL(1.4426950408889634)); }
UNARY(log10) { return FN(scale)(FN(log)(a), LITERAL(0.43429448190325183)); }

UNARY(log1p) {
    T sum = PAIR(1 + a.re, a.im);
    if (2 * FN(abs)(a) < 1)
        return PAIR(log1p(fma(a.im, a.im, a.re * (2 + a.re))) / 2, FN(angle)(sum));
    return FN(log)(sum);
}

/* Small integer powers are products, which keeps them exact where they can be. */
BINARY(pow) {
    if (FN(is_zero)(b))
        return PAIR(1, 0);
    if (FN(is_zero)(a))
        return b.re > 0 ? PAIR(0, 0) : FN(divide)(a, a);
    if (b.im != 0 || b.re != rint(b.re) || fabs(b.re) >= 100)
        return FN(exp)(FN(multiply)(b, FN(log)(a)));
    int exponent = (int)fabs(b.re);
    T power = a;
    for (exponent--; exponent != 0; exponent >>= 1, a = FN(square)(a))
        if (exponent & 1)
            power = FN(multiply)(power, a);
    return b.re < 0 ? FN(reciprocal)(power) : power;
}

UNARY(sinh) {
    if (fabs(a.re) > 80) {
        T right = FN(scaled_exp)(PAIR(fabs(a.re), a.im), LITERAL(0.5));
        return PAIR(a.re < 0 ? -right.re : right.re, right.im);
    }
    if (a.re == 0 && !isfinite(a.im))
        return PAIR(a.re, a.im - a.im);
    return PAIR(sinh(a.re) * cos(a.im), a.im == 0 ? a.im : cosh(a.re) * sin(a.im));
}

UNARY(cosh) {
    if (fabs(a.re) > 80)
        return FN(scaled_exp)(a.re < 0 ? FN(negative)(a) : a, LITERAL(0.5));
    b8 on_axis = (a.re == 0 || a.im == 0) && !FN(isfinite)(a);
    return PAIR(cosh(a.re) * cos(a.im), on_axis ? (R)0 : sinh(a.re) * sin(a.im));
}

/* This and the inverse functions follow Kahan, "Branch cuts for complex elementary functions". */
UNARY(tanh) {
    if (isinf(a.re) || a.im == 0)
        return PAIR(tanh(a.re), copysign((R)0, a.im));
    if (!isfinite(a.im))
        return PAIR(a.re == 0 ? a.re : a.im - a.im, a.im - a.im);
    R tangent = tan(a.im), secant2 = 1 + tangent * tangent;
    if (fabs(a.re) > 20)
        return PAIR(copysign((R)1, a.re), 4 * tangent / secant2 * exp(-2 * fabs(a.re)));
    R sine = sinh(a.re), divisor = 1 + secant2 * sine * sine;
    return PAIR(secant2 * sqrt(1 + sine * sine) * sine / divisor, tangent / divisor);
}

UNARY(sin) { return FN(over_i)(FN(sinh)(FN(times_i)(a))); }
UNARY(cos) { return FN(cosh)(FN(times_i)(a)); }
UNARY(tan) { return FN(over_i)(FN(tanh)(FN(times_i)(a))); }

/* Whether 1 is lost beside a * a. */
PREDICATE(is_huge) { return fabs(a.re) > LITERAL(1e9) || fabs(a.im) > LITERAL(1e9); }

UNARY(asin) {
    if (FN(is_huge)(a))
        return PAIR(atan2(a.re, fabs(a.im)), copysign(FN(log_abs)(a) + LN_2, a.im));
    if (a.re == 0)
        return PAIR(a.re, asinh(a.im));
    T below = FN(sqrt)(PAIR(1 - a.re, -a.im)), above = FN(sqrt)(PAIR(1 + a.re, a.im));
    return PAIR(atan2(a.re, below.re * above.re - below.im * above.im),
                asinh(below.re * above.im - below.im * above.re));
}

UNARY(acos) {
    R im = -FN(asin)(a).im;
    if (FN(is_huge)(a))
        return PAIR(atan2(fabs(a.im), a.re), im);
    if (a.re == 0)
        return PAIR(HALF_PI, im);
    T below = FN(sqrt)(PAIR(1 - a.re, -a.im)), above = FN(sqrt)(PAIR(1 + a.re, a.im));
    return PAIR(2 * atan2(below.re, above.re), im);
}

UNARY(atanh) {
    if (FN(is_huge)(a)) {
        T inverse = FN(isinf)(a) ? PAIR(0, isnan(a.im) ? a.im : (R)0) : FN(reciprocal)(a);
        return PAIR(copysign(inverse.re, a.re), copysign(HALF_PI, a.im) + inverse.im);
    }
    if (a.re == 0)
        return PAIR(a.re, atan(a.im));
    R x = fabs(a.re), to_pole = hypot(1 - x, a.im);
    R re = 2 * to_pole < 1 ? (log(hypot(1 + x, a.im)) - log(to_pole)) / 2
                           : log1p(4 * x / (to_pole * to_pole)) / 4;
    return PAIR(copysign(re, a.re), atan2(2 * a.im, (1 - x) * (1 + x) - a.im * a.im) / 2);
}

UNARY(asinh) { return FN(over_i)(FN(asin)(FN(times_i)(a))); }
UNARY(atan) { return FN(over_i)(FN(atanh)(FN(times_i)(a))); }

UNARY(acosh) {
    T angle = FN(acos)(a);
    return PAIR(fabs(angle.im), copysign(angle.re, a.im));
}

#undef HALF_PI
#undef LN_2
#undef PAIR
#undef LITERAL
#undef R
#undef T

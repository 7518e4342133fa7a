/* What bools, integers and floats have in common. Part of their templates. */

RELATION(equal) { return a == b; }
RELATION(not_equal) { return a != b; }
RELATION(less) { return a < b; }
RELATION(less_equal) { return a <= b; }
RELATION(greater) { return a > b; }
RELATION(greater_equal) { return a >= b; }
INLINE T FN(where)(b8 a, T b, T c) { return a ? b : c; }
UNARY(real) { return a; }
UNARY(imag) { return (void)a, 0; }

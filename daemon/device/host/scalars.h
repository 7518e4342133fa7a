/* The functions of kernels/scalar/, for every type. */
#pragma once

#include "kernels/dialect/host.h"
#include "kernels/scalar/common.h"

#define T b8
#include "kernels/scalar/boolean.h"
#define T i8
#include "kernels/scalar/integer.h"
#define T u8
#include "kernels/scalar/integer.h"
#define T i16
#include "kernels/scalar/integer.h"
#define T u16
#include "kernels/scalar/integer.h"
#define T i32
#include "kernels/scalar/integer.h"
#define T u32
#include "kernels/scalar/integer.h"
#define T i64
#include "kernels/scalar/integer.h"
#define T u64
#include "kernels/scalar/integer.h"
#define T f16
#include "kernels/scalar/half.h"
#define T bf16
#include "kernels/scalar/half.h"
#define T f32
#include "kernels/scalar/float.h"
#define T f64
#include "kernels/scalar/float.h"
#define T c64
#include "kernels/scalar/complex.h"
#define T c128
#include "kernels/scalar/complex.h"

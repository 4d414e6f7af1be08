// A `number` is what one instruction computes on: a vector on a CPU, where a variant defines SIMD,
// and one real on a GPU. Formulas written for numbers serve both.
#pragma once
#include "real.h"

#if REAL_BYTES == 8
#define LOWEST (-1.7976931348623157e308)
#else
#define LOWEST (-3.40282347e38f)
#endif

#if SIMD
#include "simd.h"
typedef vector number;
#define NUMBER_WIDTH VECTOR_WIDTH
#define load_number load_vector
#define store_number store_vector
#else
typedef real number;
#define NUMBER_WIDTH 1
#define PREFETCH(address)
FUNCTION number load_number(const GLOBAL storage *from, int64 count, real rest)
{
    return count > 0 ? load(from) : rest;
}
FUNCTION void store_number(GLOBAL storage *to, number value, int64 count)
{
    if (count > 0) store(to, value);
}
typedef union { number whole; real lane[1]; } Lanes;
#endif

#define NUMBER(constant) ((number)(real)(constant))

// Unlike fmax and fmin, these pass NaN on, as NumPy does.
#define LARGER(a, b) ((b) > (a) || (b) != (b) ? (b) : (a))
#define LESSER(a, b) ((b) < (a) || (b) != (b) ? (b) : (a))

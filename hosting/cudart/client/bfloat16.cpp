// clang's host code calls these to round to bfloat16, and libgcc has them only from GCC 13 on.
#include <cmath>

#include "client.h"

// The result is the low half of a float's register.
EXPORT float __truncdfbf2(double value)
{
    int exponent;
    frexp(value, &exponent);
    // Eight bits are kept, and fewer of a subnormal number.
    const int last_bit = (exponent > -125 ? exponent : -125) - 8;
    float rounded = std::isfinite(value) ? ldexp(nearbyint(ldexp(value, -last_bit)), last_bit) : value;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    bits = std::isnan(value) ? 0x7fff : bits >> 16;
    memcpy(&rounded, &bits, sizeof bits);
    return rounded;
}

EXPORT float __truncsfbf2(float value)
{
    return __truncdfbf2(value);
}

// cuRAND's pseudo-random generators for kernels. All are SplitMix64 here, so their numbers are not
// those of a card. Their states have a card's sizes.
#ifndef CURAND_KERNEL_H_
#define CURAND_KERNEL_H_
#include <curand.h>

struct __gt_generator { unsigned long long __counter, __step; };
typedef struct curandStateXORWOW : __gt_generator { unsigned long long __unused[4]; } curandStateXORWOW_t, curandState, curandState_t;
typedef struct curandStateMRG32k3a : __gt_generator { unsigned long long __unused[4]; } curandStateMRG32k3a_t;
typedef struct curandStatePhilox4_32_10 : __gt_generator { unsigned long long __unused[6]; } curandStatePhilox4_32_10_t;

#ifdef __CUDACC__
__GT unsigned long long __gt_mixed(unsigned long long _bits)
{
    _bits = (_bits ^ _bits >> 30) * 0xbf58476d1ce4e5b9;
    _bits = (_bits ^ _bits >> 27) * 0x94d049bb133111eb;
    return _bits ^ _bits >> 31;
}
__GT unsigned long long __gt_next(__gt_generator *_state) { return __gt_mixed(_state->__counter += _state->__step); }

// Each sequence starts far from the next, and all of a seed's take the same steps.
__GT void skipahead(unsigned long long _count, __gt_generator *_state) { _state->__counter += _count * _state->__step; }
__GT void skipahead_sequence(unsigned long long _count, __gt_generator *_state) { skipahead(_count * 0x9e3779b97f4a7c15, _state); }
__GT void skipahead_subsequence(unsigned long long _count, __gt_generator *_state) { skipahead_sequence(_count, _state); }

template <class _State> __GT void curand_init(unsigned long long _seed, unsigned long long _sequence, unsigned long long _offset, _State *_state)
{
    *_state = _State{{__gt_mixed(_seed + 1), 0xda942042e4dd58b5}};
    skipahead_sequence(_sequence, _state);
    skipahead(_offset, _state);
}

__GT unsigned curand(__gt_generator *_state) { return __gt_next(_state) >> 32; }
// Above 0, and up to 1.
__GT float curand_uniform(__gt_generator *_state) { return ((curand(_state) >> 8) + 1) * 0x1p-24f; }
__GT double curand_uniform_double(__gt_generator *_state) { return ((__gt_next(_state) >> 11) + 1) * 0x1p-53; }

#define __GT_NORMAL(T, suffix)                                                                        \
    __GT T##2 curand_normal2##suffix(__gt_generator *_state)                                          \
    {                                                                                                 \
        const T _radius = sqrt(-2 * log(curand_uniform##suffix(_state))), _turns = 2 * curand_uniform##suffix(_state); \
        return {_radius * cospi(_turns), _radius * sinpi(_turns)};                                    \
    }                                                                                                 \
    __GT T curand_normal##suffix(__gt_generator *_state) { return curand_normal2##suffix(_state).x; } \
    __GT T curand_log_normal##suffix(__gt_generator *_state, T _mean, T _deviation) { return exp(_mean + _deviation * curand_normal##suffix(_state)); }
__GT_NORMAL(float, )
__GT_NORMAL(double, _double)

#define __GT_FOUR(name, T) __GT T name##4(__gt_generator *_state) { return {name(_state), name(_state), name(_state), name(_state)}; }
__GT_FOUR(curand, uint4) __GT_FOUR(curand_uniform, float4) __GT_FOUR(curand_normal, float4)

// It counts the arrivals in a time, or for a large mean rounds a normal number.
__GT unsigned curand_poisson(__gt_generator *_state, double _mean)
{
    if (_mean > 1000) return rint(_mean + sqrt(_mean) * curand_normal_double(_state));
    unsigned _arrivals = 0;
    while ((_mean += log(curand_uniform_double(_state))) > 0) ++_arrivals;
    return _arrivals;
}
#endif
#endif

// Declared only, so that a kernel which draws random numbers is refused by name.
#pragma once

typedef struct curandStateXORWOW { unsigned long long __state[6]; } curandState, curandState_t, curandStateXORWOW_t;
typedef struct curandStatePhilox4_32_10 { uint4 __state[4]; } curandStatePhilox4_32_10_t;
template <class... _All> __device__ void curand_init(_All...);
__device__ unsigned curand(void *);
__device__ uint4 curand4(void *);
__device__ float curand_uniform(void *), curand_normal(void *);
__device__ double curand_uniform_double(void *), curand_normal_double(void *);
__device__ float2 curand_normal2(void *);
__device__ float4 curand_uniform4(void *), curand_normal4(void *);

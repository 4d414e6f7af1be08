// cuRAND's pseudo-random generators for the host. Their numbers are not those of a card.
#ifndef CURAND_H_
#define CURAND_H_
#include <cuda_runtime.h>

enum curandStatus {
    CURAND_STATUS_SUCCESS, CURAND_STATUS_VERSION_MISMATCH = 100, CURAND_STATUS_NOT_INITIALIZED,
    CURAND_STATUS_ALLOCATION_FAILED, CURAND_STATUS_TYPE_ERROR, CURAND_STATUS_OUT_OF_RANGE,
    CURAND_STATUS_LENGTH_NOT_MULTIPLE, CURAND_STATUS_DOUBLE_PRECISION_REQUIRED, CURAND_STATUS_LAUNCH_FAILURE = 201,
    CURAND_STATUS_PREEXISTING_FAILURE, CURAND_STATUS_INITIALIZATION_FAILED, CURAND_STATUS_ARCH_MISMATCH,
    CURAND_STATUS_INTERNAL_ERROR = 999,
};
typedef enum curandStatus curandStatus_t;
enum curandRngType {
    CURAND_RNG_PSEUDO_DEFAULT = 100, CURAND_RNG_PSEUDO_XORWOW, CURAND_RNG_PSEUDO_MRG32K3A = 121,
    CURAND_RNG_PSEUDO_MTGP32 = 141, CURAND_RNG_PSEUDO_MT19937, CURAND_RNG_PSEUDO_PHILOX4_32_10 = 161,
};
typedef enum curandRngType curandRngType_t;
typedef struct curandGenerator_st *curandGenerator_t;

#define __GT_CURAND __GT_API __GT_CHECKED curandStatus_t

__GT_CURAND curandCreateGenerator(curandGenerator_t *generator, curandRngType_t type);
__GT_CURAND curandCreateGeneratorHost(curandGenerator_t *generator, curandRngType_t type);
__GT_CURAND curandDestroyGenerator(curandGenerator_t generator);
__GT_CURAND curandSetStream(curandGenerator_t generator, cudaStream_t stream);
__GT_CURAND curandSetPseudoRandomGeneratorSeed(curandGenerator_t generator, unsigned long long seed);
__GT_CURAND curandSetGeneratorOffset(curandGenerator_t generator, unsigned long long offset);
__GT_CURAND curandGenerateSeeds(curandGenerator_t generator);
__GT_CURAND curandGenerate(curandGenerator_t generator, unsigned *numbers, size_t count);
__GT_CURAND curandGenerateUniform(curandGenerator_t generator, float *numbers, size_t count);
__GT_CURAND curandGenerateUniformDouble(curandGenerator_t generator, double *numbers, size_t count);
__GT_CURAND curandGenerateNormal(curandGenerator_t generator, float *numbers, size_t count, float mean, float deviation);
__GT_CURAND curandGenerateNormalDouble(curandGenerator_t generator, double *numbers, size_t count, double mean, double deviation);
__GT_CURAND curandGenerateLogNormal(curandGenerator_t generator, float *numbers, size_t count, float mean, float deviation);
__GT_CURAND curandGenerateLogNormalDouble(curandGenerator_t generator, double *numbers, size_t count, double mean, double deviation);
__GT_CURAND curandGeneratePoisson(curandGenerator_t generator, unsigned *numbers, size_t count, double mean);
#endif

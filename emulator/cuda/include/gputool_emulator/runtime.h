// The few names of the host's API that device code and its types mention. Host code is never built.
enum cudaError { cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation, cudaErrorNotSupported = 801, cudaErrorUnknown = 999 };
typedef cudaError cudaError_t;
typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;
enum cudaSharedMemConfig { cudaSharedMemBankSizeDefault, cudaSharedMemBankSizeFourByte, cudaSharedMemBankSizeEightByte };
enum cudaRoundMode { cudaRoundNearest, cudaRoundZero, cudaRoundPosInf, cudaRoundMinInf };

// These are declared only, so that a kernel which calls one is refused by name.
typedef unsigned long long cudaTextureObject_t, cudaSurfaceObject_t;
enum cudaSurfaceBoundaryMode { cudaBoundaryModeZero, cudaBoundaryModeClamp, cudaBoundaryModeTrap };
#define __GT_FETCH(name)                                                         \
    template <class _T, class... Rest> __device__ _T name(unsigned long long, Rest...); \
    template <class _T, class... Rest> __device__ void name(_T *, unsigned long long, Rest...);
__GT_FETCH(tex1D) __GT_FETCH(tex1Dfetch) __GT_FETCH(tex2D) __GT_FETCH(tex3D) __GT_FETCH(tex2Dgather)
__GT_FETCH(tex1DLayered) __GT_FETCH(tex2DLayered) __GT_FETCH(tex2DLod) __GT_FETCH(texCubemap)
__GT_FETCH(surf1Dread) __GT_FETCH(surf2Dread) __GT_FETCH(surf3Dread)
template <class... All> __device__ void surf1Dwrite(All...);
template <class... All> __device__ void surf2Dwrite(All...);
template <class... All> __device__ void surf3Dwrite(All...);

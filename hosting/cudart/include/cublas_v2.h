// The part of cuBLAS that programs use for their references. The host's BLAS computes it.
#ifndef CUBLAS_API_H_
#define CUBLAS_API_H_
#define CUBLAS_V2_H_
#include <cuda_runtime.h>
#include <library_types.h>
#ifdef __GT_ONLY_DECLARATIONS
typedef void cuComplex, cuDoubleComplex, __half;
#else
#include <cuComplex.h>
#include <cuda_bf16.h>
#endif

#define CUBLAS_VER_MAJOR 12
#define CUBLAS_VER_MINOR 4
#define CUBLAS_VERSION 120400

enum cublasStatus {
    CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_NOT_INITIALIZED, CUBLAS_STATUS_ALLOC_FAILED = 3,
    CUBLAS_STATUS_INVALID_VALUE = 7, CUBLAS_STATUS_ARCH_MISMATCH, CUBLAS_STATUS_MAPPING_ERROR = 11,
    CUBLAS_STATUS_EXECUTION_FAILED = 13, CUBLAS_STATUS_INTERNAL_ERROR, CUBLAS_STATUS_NOT_SUPPORTED,
    CUBLAS_STATUS_LICENSE_ERROR,
};
typedef enum cublasStatus cublasStatus_t;
enum cublasOperation { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C };
typedef enum cublasOperation cublasOperation_t;
enum cublasPointerMode { CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE };
typedef enum cublasPointerMode cublasPointerMode_t;
enum cublasMath { CUBLAS_DEFAULT_MATH, CUBLAS_TENSOR_OP_MATH, CUBLAS_PEDANTIC_MATH, CUBLAS_TF32_TENSOR_OP_MATH };
typedef enum cublasMath cublasMath_t;
enum cublasGemmAlgo {
    CUBLAS_GEMM_DFALT = -1, CUBLAS_GEMM_DEFAULT = -1, CUBLAS_GEMM_ALGO0, CUBLAS_GEMM_DFALT_TENSOR_OP = 99,
    CUBLAS_GEMM_DEFAULT_TENSOR_OP = 99,
};
typedef enum cublasGemmAlgo cublasGemmAlgo_t;
enum cublasComputeType {
    CUBLAS_COMPUTE_16F = 64, CUBLAS_COMPUTE_16F_PEDANTIC, CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_32F_PEDANTIC,
    CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_64F_PEDANTIC, CUBLAS_COMPUTE_32I, CUBLAS_COMPUTE_32I_PEDANTIC,
    CUBLAS_COMPUTE_32F_FAST_16F, CUBLAS_COMPUTE_32F_FAST_16BF, CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
};
typedef enum cublasComputeType cublasComputeType_t;
typedef struct cublasContext *cublasHandle_t;

#define __GT_CUBLAS __GT_API __GT_CHECKED cublasStatus_t

__GT_CUBLAS cublasCreate(cublasHandle_t *handle);
__GT_CUBLAS cublasDestroy(cublasHandle_t handle);
__GT_CUBLAS cublasGetVersion(cublasHandle_t handle, int *version);
__GT_CUBLAS cublasSetStream(cublasHandle_t handle, cudaStream_t stream);
__GT_CUBLAS cublasGetStream(cublasHandle_t handle, cudaStream_t *stream);
__GT_CUBLAS cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode);
__GT_CUBLAS cublasGetPointerMode(cublasHandle_t handle, cublasPointerMode_t *mode);
__GT_CUBLAS cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode);
__GT_CUBLAS cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t size);
__GT_API const char *cublasGetStatusName(cublasStatus_t status);
__GT_API const char *cublasGetStatusString(cublasStatus_t status);
__GT_CUBLAS cublasSetVector(int n, int size, const void *from, int from_step, void *to, int to_step);
__GT_CUBLAS cublasGetVector(int n, int size, const void *from, int from_step, void *to, int to_step);
__GT_CUBLAS cublasSetMatrix(int rows, int columns, int size, const void *from, int from_step, void *to, int to_step);
__GT_CUBLAS cublasGetMatrix(int rows, int columns, int size, const void *from, int from_step, void *to, int to_step);

#define __GT_PRODUCT cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n, int k
#define __GT_GEMM(prefix, T)                                                                                              \
    __GT_CUBLAS prefix##gemm(__GT_PRODUCT, const T *alpha, const T *a, int lda, const T *b, int ldb, const T *beta, T *c, int ldc); \
    __GT_CUBLAS prefix##gemmBatched(__GT_PRODUCT, const T *alpha, const T *const *a, int lda, const T *const *b, int ldb, \
                                    const T *beta, T *const *c, int ldc, int batches);                                    \
    __GT_CUBLAS prefix##gemmStridedBatched(__GT_PRODUCT, const T *alpha, const T *a, int lda, long long a_stride, const T *b, int ldb, \
                                           long long b_stride, const T *beta, T *c, int ldc, long long c_stride, int batches);
#define __GT_VECTOR(T) cublasHandle_t handle, int n, const T *x, int incx
#define __GT_ROUTINES(prefix, index_prefix, T)                                                                            \
    __GT_GEMM(prefix, T)                                                                                                  \
    __GT_CUBLAS prefix##gemv(cublasHandle_t handle, cublasOperation_t op, int m, int n, const T *alpha, const T *a, int lda, \
                             const T *x, int incx, const T *beta, T *y, int incy);                                        \
    __GT_CUBLAS prefix##geam(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n, const T *alpha, \
                             const T *a, int lda, const T *beta, const T *b, int ldb, T *c, int ldc);                     \
    __GT_CUBLAS prefix##axpy(cublasHandle_t handle, int n, const T *alpha, const T *x, int incx, T *y, int incy);         \
    __GT_CUBLAS prefix##scal(cublasHandle_t handle, int n, const T *alpha, T *x, int incx);                               \
    __GT_CUBLAS prefix##copy(__GT_VECTOR(T), T *y, int incy);                                                             \
    __GT_CUBLAS prefix##swap(cublasHandle_t handle, int n, T *x, int incx, T *y, int incy);                               \
    __GT_CUBLAS index_prefix##amax(__GT_VECTOR(T), int *result);                                                          \
    __GT_CUBLAS index_prefix##amin(__GT_VECTOR(T), int *result);
#define __GT_REAL_ROUTINES(prefix, index_prefix, T)                                                                       \
    __GT_ROUTINES(prefix, index_prefix, T)                                                                                \
    __GT_CUBLAS prefix##dot(__GT_VECTOR(T), const T *y, int incy, T *result);                                             \
    __GT_CUBLAS prefix##nrm2(__GT_VECTOR(T), T *result);                                                                  \
    __GT_CUBLAS prefix##asum(__GT_VECTOR(T), T *result);                                                                  \
    __GT_CUBLAS prefix##rot(cublasHandle_t handle, int n, T *x, int incx, T *y, int incy, const T *cosine, const T *sine); \
    __GT_CUBLAS prefix##ger(cublasHandle_t handle, int m, int n, const T *alpha, const T *x, int incx, const T *y, int incy, T *a, int lda);
__GT_REAL_ROUTINES(cublasS, cublasIs, float)
__GT_REAL_ROUTINES(cublasD, cublasId, double)
__GT_ROUTINES(cublasC, cublasIc, cuComplex)
__GT_ROUTINES(cublasZ, cublasIz, cuDoubleComplex)
__GT_GEMM(cublasH, __half)

// The type to compute in is a cublasComputeType_t or, as in older code, a cudaDataType.
__GT_CUBLAS cublasGemmEx(__GT_PRODUCT, const void *alpha, const void *a, cudaDataType a_type, int lda, const void *b, cudaDataType b_type,
                         int ldb, const void *beta, void *c, cudaDataType c_type, int ldc, int compute_type, cublasGemmAlgo_t method);
__GT_CUBLAS cublasGemmStridedBatchedEx(__GT_PRODUCT, const void *alpha, const void *a, cudaDataType a_type, int lda, long long a_stride,
                                       const void *b, cudaDataType b_type, int ldb, long long b_stride, const void *beta, void *c,
                                       cudaDataType c_type, int ldc, long long c_stride, int batches, int compute_type, cublasGemmAlgo_t method);

#define cublasCreate_v2 cublasCreate
#define cublasDestroy_v2 cublasDestroy
#define cublasSgemm_v2 cublasSgemm
#define cublasDgemm_v2 cublasDgemm
#endif

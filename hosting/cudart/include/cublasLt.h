// cuBLASLt's product of matrices in columns, with a bias, ReLU or GELU after it.
#pragma once
#include <cublas_v2.h>

enum cublasLtEpilogue {
    CUBLASLT_EPILOGUE_DEFAULT = 1, CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_BIAS = 4, CUBLASLT_EPILOGUE_RELU_BIAS = 6,
    CUBLASLT_EPILOGUE_GELU = 32, CUBLASLT_EPILOGUE_GELU_BIAS = 36,
};
typedef enum cublasLtEpilogue cublasLtEpilogue_t;
enum cublasLtMatmulDescAttributes {
    CUBLASLT_MATMUL_DESC_TRANSA = 3, CUBLASLT_MATMUL_DESC_TRANSB, CUBLASLT_MATMUL_DESC_EPILOGUE = 7,
    CUBLASLT_MATMUL_DESC_BIAS_POINTER,
};
typedef enum cublasLtMatmulDescAttributes cublasLtMatmulDescAttributes_t;
enum cublasLtMatmulPreferenceAttributes { CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1 };
typedef enum cublasLtMatmulPreferenceAttributes cublasLtMatmulPreferenceAttributes_t;
typedef struct cublasLtContext *cublasLtHandle_t;
typedef struct cublasLtMatmulDesc *cublasLtMatmulDesc_t;
typedef struct cublasLtMatrixLayout *cublasLtMatrixLayout_t;
typedef struct cublasLtMatmulPreference *cublasLtMatmulPreference_t;
typedef struct { uint64_t data[8]; } cublasLtMatmulAlgo_t;
typedef struct { cublasLtMatmulAlgo_t algo; size_t workspaceSize; cublasStatus_t state; float wavesCount; } cublasLtMatmulHeuristicResult_t;

__GT_CUBLAS cublasLtCreate(cublasLtHandle_t *handle);
__GT_CUBLAS cublasLtDestroy(cublasLtHandle_t handle);
__GT_CUBLAS cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *product, cublasComputeType_t compute_type, cudaDataType scale_type);
__GT_CUBLAS cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t attribute, const void *value, size_t size);
__GT_CUBLAS cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product);
__GT_CUBLAS cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type, uint64_t rows, uint64_t columns, int64_t step);
__GT_CUBLAS cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout);
__GT_CUBLAS cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference);
__GT_CUBLAS cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute, const void *value, size_t size);
__GT_CUBLAS cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference);
__GT_CUBLAS cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t product, cublasLtMatrixLayout_t a,
                                           cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                           cublasLtMatmulPreference_t preference, int wanted, cublasLtMatmulHeuristicResult_t *results, int *count);
__GT_CUBLAS cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product, const void *alpha, const void *a, cublasLtMatrixLayout_t a_layout,
                           const void *b, cublasLtMatrixLayout_t b_layout, const void *beta, const void *c, cublasLtMatrixLayout_t c_layout,
                           void *d, cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *method, void *workspace, size_t size, cudaStream_t stream);

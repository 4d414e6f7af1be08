// Of the driver API, only the types that code for the runtime mentions.
#pragma once
#include <gputool_runtime/declaring.h>

typedef enum cudaError_enum { CUDA_SUCCESS } CUresult;
typedef unsigned long long CUdeviceptr;
typedef int CUdevice;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;

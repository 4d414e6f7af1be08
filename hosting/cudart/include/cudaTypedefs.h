// The types of the driver's functions that cudaGetDriverEntryPoint can give.
#pragma once
#include <cuda.h>

typedef __typeof__(&cuTensorMapEncodeTiled) PFN_cuTensorMapEncodeTiled, PFN_cuTensorMapEncodeTiled_v12000;
typedef __typeof__(&cuTensorMapEncodeIm2col) PFN_cuTensorMapEncodeIm2col, PFN_cuTensorMapEncodeIm2col_v12000;
typedef __typeof__(&cuTensorMapReplaceAddress) PFN_cuTensorMapReplaceAddress, PFN_cuTensorMapReplaceAddress_v12000;
typedef __typeof__(&cuDriverGetVersion) PFN_cuDriverGetVersion, PFN_cuDriverGetVersion_v2020;
typedef __typeof__(&cuGetErrorName) PFN_cuGetErrorName, PFN_cuGetErrorName_v6000;
typedef __typeof__(&cuGetErrorString) PFN_cuGetErrorString, PFN_cuGetErrorString_v6000;

// What each .cu file of a whole program has without including anything.
#pragma once
#pragma clang system_header

#define __GT_PROGRAM
// CCCL would use more of NVTX than there is here.
#define NVTX_DISABLE
#include <gputool_emulator/prelude.h>

#undef __managed__
#ifdef __CUDA_ARCH__
#define __managed__ __attribute__((device, section("gputool_managed")))
#else
#undef __constant__
#define __constant__ __attribute__((constant))
// On pages of its own, as the host is kept from those while a kernel has the variable.
#define __managed__ __attribute__((device, section("gputool_managed"), aligned(4096)))
asm(".pushsection gputool_managed,\"aw\",@progbits\n.subsection 1\n.balign 4096\n.popsection");
#endif

// The C library's own headers define these again.
#undef assert
#undef NULL
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <new>
#include <utility>

#include <cuda_runtime.h>

#include "host_maths.h"
#include "textures.h"
#ifdef __GT_BEFORE_VOLTA
#include "before_volta.h"
#endif

extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, size_t = 0, void * = nullptr);

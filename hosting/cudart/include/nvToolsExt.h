// NVTX's marks do nothing unless a profiler is attached, and none is.
#pragma once
#include <stdint.h>

#define NVTX_VERSION 3
#define NVTX_EVENT_ATTRIB_STRUCT_SIZE sizeof(nvtxEventAttributes_t)
enum { NVTX_COLOR_ARGB = 1, NVTX_MESSAGE_TYPE_ASCII = 1 };
typedef uint64_t nvtxRangeId_t;
typedef struct {
    uint16_t version, size;
    uint32_t category, colorType, color, messageType;
    union { const char *ascii; } message;
} nvtxEventAttributes_t;

#define __GT_MARK(result, name, ...) static inline result name(__VA_ARGS__) { return (result)0; }
__GT_MARK(int, nvtxRangePushA, const char *text)
__GT_MARK(int, nvtxRangePushEx, const nvtxEventAttributes_t *attributes)
__GT_MARK(int, nvtxRangePop, void)
__GT_MARK(nvtxRangeId_t, nvtxRangeStartA, const char *text)
__GT_MARK(int, nvtxRangeEnd, nvtxRangeId_t range)
__GT_MARK(int, nvtxMarkA, const char *text)
__GT_MARK(int, nvtxNameOsThreadA, uint32_t thread, const char *name)
__GT_MARK(int, nvtxNameCudaStreamA, void *stream, const char *name)
__GT_MARK(int, nvtxNameCudaEventA, void *event, const char *name)
#define nvtxRangePush nvtxRangePushA
#define nvtxRangeStart nvtxRangeStartA
#define nvtxMark nvtxMarkA

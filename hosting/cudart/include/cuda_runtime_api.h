// The runtime API in C. Each function has a handler of its name in hosting/server/calls/.
#ifndef __CUDA_RUNTIME_API_H__
#define __CUDA_RUNTIME_API_H__
#include <driver_types.h>

#define __GT_CUDA __GT_API __GT_CHECKED cudaError_t

// ---- The driver's functions. client/driver.cpp has the first two.
__GT_C cudaError_t cudaGetDriverEntryPoint(const char *name, void **function, unsigned long long flags, enum cudaDriverEntryPointQueryResult *result __GT_DEFAULT(0));
__GT_C cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version, unsigned long long flags, enum cudaDriverEntryPointQueryResult *result __GT_DEFAULT(0));
__GT_CUDA __cudaRefuseEntryPoint(const char *name, size_t length);

// ---- Errors
__GT_CUDA cudaGetLastError(void);
__GT_CUDA cudaPeekAtLastError(void);
__GT_API const char *cudaGetErrorName(cudaError_t error);
__GT_API const char *cudaGetErrorString(cudaError_t error);

// ---- Devices
__GT_CUDA cudaGetDeviceCount(int *count);
__GT_CUDA cudaGetDevice(int *device);
__GT_CUDA cudaSetDevice(int device);
__GT_CUDA cudaChooseDevice(int *device, const struct cudaDeviceProp *wanted);
// Under another name, so that code built with other headers, and another layout, does not link.
#define cudaGetDeviceProperties gputoolGetDeviceProperties
__GT_CUDA cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device);
__GT_CUDA cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device);
__GT_CUDA cudaDeviceGetPCIBusId(char *text, int room, int device);
__GT_CUDA cudaDriverGetVersion(int *version);
__GT_CUDA cudaRuntimeGetVersion(int *version);
__GT_CUDA cudaSetDeviceFlags(unsigned flags);
__GT_CUDA cudaGetDeviceFlags(unsigned *flags);
__GT_CUDA cudaDeviceSetLimit(enum cudaLimit limit, size_t value);
__GT_CUDA cudaDeviceGetLimit(size_t *value, enum cudaLimit limit);
__GT_CUDA cudaDeviceSetCacheConfig(enum cudaFuncCache preference);
__GT_CUDA cudaDeviceGetCacheConfig(enum cudaFuncCache *preference);
__GT_CUDA cudaDeviceGetSharedMemConfig(enum cudaSharedMemConfig *banks);
__GT_CUDA cudaDeviceSetSharedMemConfig(enum cudaSharedMemConfig banks);
__GT_CUDA cudaCtxResetPersistingL2Cache(void);
__GT_CUDA cudaDeviceGetStreamPriorityRange(int *least, int *greatest);
__GT_CUDA cudaDeviceCanAccessPeer(int *can, int device, int peer);
__GT_CUDA cudaDeviceEnablePeerAccess(int peer, unsigned flags);
__GT_CUDA cudaDeviceDisablePeerAccess(int peer);
__GT_CUDA cudaDeviceGetP2PAttribute(int *value, enum cudaDeviceP2PAttr attribute, int device, int peer);
__GT_CUDA cudaDeviceSynchronize(void);
__GT_CUDA cudaThreadSynchronize(void);
__GT_CUDA cudaDeviceReset(void);
__GT_CUDA cudaThreadExit(void);
__GT_CUDA cudaProfilerStart(void);
__GT_CUDA cudaProfilerStop(void);

// ---- Allocations
__GT_CUDA cudaMalloc(void **pointer, size_t size);
__GT_CUDA cudaMallocPitch(void **pointer, size_t *pitch, size_t width, size_t height);
__GT_CUDA cudaMalloc3D(struct cudaPitchedPtr *pointer, struct cudaExtent extent);
__GT_CUDA cudaMallocManaged(void **pointer, size_t size, unsigned flags __GT_DEFAULT(cudaMemAttachGlobal));
__GT_CUDA cudaMallocHost(void **pointer, size_t size);
__GT_CUDA cudaHostAlloc(void **pointer, size_t size, unsigned flags);
__GT_CUDA cudaHostRegister(void *pointer, size_t size, unsigned flags);
__GT_CUDA cudaHostUnregister(void *pointer);
__GT_CUDA cudaHostGetDevicePointer(void **on_device, void *on_host, unsigned flags);
__GT_CUDA cudaFree(void *pointer);
__GT_CUDA cudaFreeHost(void *pointer);
__GT_CUDA cudaMallocAsync(void **pointer, size_t size, cudaStream_t stream);
__GT_CUDA cudaMallocFromPoolAsync(void **pointer, size_t size, cudaMemPool_t pool, cudaStream_t stream);
__GT_CUDA cudaFreeAsync(void *pointer, cudaStream_t stream);
__GT_CUDA cudaDeviceGetDefaultMemPool(cudaMemPool_t *pool, int device);
__GT_CUDA cudaDeviceGetMemPool(cudaMemPool_t *pool, int device);
__GT_CUDA cudaMemPoolCreate(cudaMemPool_t *pool, const struct cudaMemPoolProps *properties);
__GT_CUDA cudaMemPoolDestroy(cudaMemPool_t pool);
__GT_CUDA cudaMemPoolSetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute, void *value);
__GT_CUDA cudaMemPoolTrimTo(cudaMemPool_t pool, size_t size);
__GT_CUDA cudaMemGetInfo(size_t *available, size_t *total);
__GT_CUDA cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *pointer);
__GT_CUDA cudaMemPrefetchAsync(const void *pointer, size_t size, int device, cudaStream_t stream __GT_DEFAULT(0));
__GT_CUDA cudaMemAdvise(const void *pointer, size_t size, enum cudaMemoryAdvise advice, int device);
__GT_CUDA cudaStreamAttachMemAsync(cudaStream_t stream, void *pointer, size_t size __GT_DEFAULT(0), unsigned flags __GT_DEFAULT(cudaMemAttachSingle));
__GT_CUDA cudaGetSymbolAddress(void **pointer, const void *symbol);
__GT_CUDA cudaGetSymbolSize(size_t *size, const void *symbol);

// ---- Copies and memsets. The synchronous forms take no stream.
#define __GT_COPY(name, ...) __GT_CUDA name(__VA_ARGS__); __GT_CUDA name##Async(__VA_ARGS__, cudaStream_t stream __GT_DEFAULT(0));
__GT_COPY(cudaMemcpy, void *to, const void *from, size_t size, enum cudaMemcpyKind kind)
__GT_COPY(cudaMemcpyPeer, void *to, int to_device, const void *from, int from_device, size_t size)
__GT_COPY(cudaMemcpy2D, void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height, enum cudaMemcpyKind kind)
__GT_COPY(cudaMemcpy3D, const struct cudaMemcpy3DParms *copy)
__GT_COPY(cudaMemcpyToArray, cudaArray_t to, size_t x, size_t y, const void *from, size_t size, enum cudaMemcpyKind kind)
__GT_COPY(cudaMemcpyFromArray, void *to, cudaArray_const_t from, size_t x, size_t y, size_t size, enum cudaMemcpyKind kind)
__GT_COPY(cudaMemcpy2DToArray, cudaArray_t to, size_t x, size_t y, const void *from, size_t pitch, size_t width, size_t height, enum cudaMemcpyKind kind)
__GT_COPY(cudaMemcpy2DFromArray, void *to, size_t pitch, cudaArray_const_t from, size_t x, size_t y, size_t width, size_t height, enum cudaMemcpyKind kind)
__GT_COPY(cudaMemset, void *to, int value, size_t size)
__GT_COPY(cudaMemset2D, void *to, size_t pitch, int value, size_t width, size_t height)
__GT_COPY(cudaMemset3D, struct cudaPitchedPtr to, int value, struct cudaExtent extent)
__GT_CUDA cudaMemcpyToSymbol(const void *symbol, const void *from, size_t size, size_t offset __GT_DEFAULT(0), enum cudaMemcpyKind kind __GT_DEFAULT(cudaMemcpyHostToDevice));
__GT_CUDA cudaMemcpyToSymbolAsync(const void *symbol, const void *from, size_t size, size_t offset, enum cudaMemcpyKind kind, cudaStream_t stream __GT_DEFAULT(0));
__GT_CUDA cudaMemcpyFromSymbol(void *to, const void *symbol, size_t size, size_t offset __GT_DEFAULT(0), enum cudaMemcpyKind kind __GT_DEFAULT(cudaMemcpyDeviceToHost));
__GT_CUDA cudaMemcpyFromSymbolAsync(void *to, const void *symbol, size_t size, size_t offset, enum cudaMemcpyKind kind, cudaStream_t stream __GT_DEFAULT(0));

// ---- Streams and events
__GT_CUDA cudaStreamCreate(cudaStream_t *stream);
__GT_CUDA cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
__GT_CUDA cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority);
__GT_CUDA cudaStreamGetFlags(cudaStream_t stream, unsigned *flags);
__GT_CUDA cudaStreamGetPriority(cudaStream_t stream, int *priority);
__GT_CUDA cudaStreamSetAttribute(cudaStream_t stream, cudaStreamAttrID attribute, const cudaStreamAttrValue *value);
__GT_CUDA cudaStreamDestroy(cudaStream_t stream);
__GT_CUDA cudaStreamSynchronize(cudaStream_t stream);
__GT_CUDA cudaStreamQuery(cudaStream_t stream);
__GT_CUDA cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags __GT_DEFAULT(0));
__GT_CUDA cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void *data, unsigned flags);
__GT_CUDA cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data);
__GT_CUDA cudaEventCreate(cudaEvent_t *event);
__GT_CUDA cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags);
__GT_CUDA cudaEventDestroy(cudaEvent_t event);
__GT_CUDA cudaEventRecord(cudaEvent_t event, cudaStream_t stream __GT_DEFAULT(0));
__GT_CUDA cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream __GT_DEFAULT(0), unsigned flags __GT_DEFAULT(0));
__GT_CUDA cudaEventSynchronize(cudaEvent_t event);
__GT_CUDA cudaEventQuery(cudaEvent_t event);
__GT_CUDA cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end);

// ---- Kernels. The client has the first itself, so that it can send the arguments along.
__GT_C __GT_CHECKED cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared, cudaStream_t stream);
__GT_CUDA cudaLaunchCooperativeKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared, cudaStream_t stream);
__GT_CUDA cudaLaunchKernelExC(const cudaLaunchConfig_t *configuration, const void *kernel, void **arguments);
__GT_CUDA cudaOccupancyMaxActiveClusters(int *clusters, const void *kernel, const cudaLaunchConfig_t *configuration);
__GT_CUDA cudaOccupancyMaxPotentialClusterSize(int *blocks, const void *kernel, const cudaLaunchConfig_t *configuration);
__GT_CUDA cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel);
__GT_CUDA cudaFuncSetAttribute(const void *kernel, enum cudaFuncAttribute attribute, int value);
__GT_CUDA cudaFuncSetCacheConfig(const void *kernel, enum cudaFuncCache preference);
__GT_CUDA cudaFuncSetSharedMemConfig(const void *kernel, enum cudaSharedMemConfig banks);
__GT_CUDA cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *kernel, int threads, size_t shared);
__GT_CUDA cudaOccupancyAvailableDynamicSMemPerBlock(size_t *shared, const void *kernel, int blocks, int threads);

// ---- Graphs
__GT_CUDA cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode);
__GT_CUDA cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph);
__GT_CUDA cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status);
__GT_CUDA cudaGraphCreate(cudaGraph_t *graph, unsigned flags);
__GT_CUDA cudaGraphClone(cudaGraph_t *clone, cudaGraph_t graph);
__GT_CUDA cudaGraphDestroy(cudaGraph_t graph);
__GT_CUDA cudaGraphAddKernelNode(cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *dependencies, size_t count, const struct cudaKernelNodeParams *launch);
__GT_CUDA cudaGraphAddMemcpyNode(cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *dependencies, size_t count, const struct cudaMemcpy3DParms *copy);
__GT_CUDA cudaGraphAddMemcpyNode1D(cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *dependencies, size_t count, void *to, const void *from, size_t size, enum cudaMemcpyKind kind);
__GT_CUDA cudaGraphAddMemsetNode(cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *dependencies, size_t count, const struct cudaMemsetParams *fill);
__GT_CUDA cudaGraphAddHostNode(cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *dependencies, size_t count, const struct cudaHostNodeParams *call);
__GT_CUDA cudaGraphAddChildGraphNode(cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *dependencies, size_t count, cudaGraph_t child);
__GT_CUDA cudaGraphAddEmptyNode(cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *dependencies, size_t count);
__GT_CUDA cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t *from, const cudaGraphNode_t *to, size_t count);
__GT_CUDA cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count);
__GT_CUDA cudaGraphGetRootNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count);
__GT_CUDA cudaGraphNodeGetType(cudaGraphNode_t node, enum cudaGraphNodeType *type);
__GT_CUDA cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const struct cudaKernelNodeParams *launch);
__GT_CUDA cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags __GT_DEFAULT(0));
__GT_CUDA cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags __GT_DEFAULT(0));
__GT_CUDA cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node, const struct cudaKernelNodeParams *launch);
__GT_CUDA cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph, cudaGraphExecUpdateResultInfo *result);
__GT_CUDA cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream);
__GT_CUDA cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);
__GT_CUDA cudaGraphExecDestroy(cudaGraphExec_t executable);

// ---- Arrays, textures and surfaces
__GT_CUDA cudaMallocArray(cudaArray_t *array, const struct cudaChannelFormatDesc *format, size_t width, size_t height __GT_DEFAULT(0), unsigned flags __GT_DEFAULT(0));
__GT_CUDA cudaMalloc3DArray(cudaArray_t *array, const struct cudaChannelFormatDesc *format, struct cudaExtent extent, unsigned flags __GT_DEFAULT(0));
__GT_CUDA cudaFreeArray(cudaArray_t array);
__GT_CUDA cudaGetChannelDesc(struct cudaChannelFormatDesc *format, cudaArray_const_t array);
__GT_CUDA cudaArrayGetInfo(struct cudaChannelFormatDesc *format, struct cudaExtent *extent, unsigned *flags, cudaArray_t array);
__GT_CUDA cudaCreateTextureObject(cudaTextureObject_t *texture, const struct cudaResourceDesc *resource, const struct cudaTextureDesc *sampling, const struct cudaResourceViewDesc *view);
__GT_CUDA cudaDestroyTextureObject(cudaTextureObject_t texture);
__GT_CUDA cudaCreateSurfaceObject(cudaSurfaceObject_t *surface, const struct cudaResourceDesc *resource);
__GT_CUDA cudaDestroySurfaceObject(cudaSurfaceObject_t surface);

// ---- Graphics. These are refused by name when they are called.
__GT_CUDA cudaGraphicsMapResources(int count, cudaGraphicsResource_t *resources, cudaStream_t stream __GT_DEFAULT(0));
__GT_CUDA cudaGraphicsUnmapResources(int count, cudaGraphicsResource_t *resources, cudaStream_t stream __GT_DEFAULT(0));
__GT_CUDA cudaGraphicsResourceSetMapFlags(cudaGraphicsResource_t resource, unsigned flags);
__GT_CUDA cudaGraphicsResourceGetMappedPointer(void **pointer, size_t *size, cudaGraphicsResource_t resource);
__GT_CUDA cudaGraphicsSubResourceGetMappedArray(cudaArray_t *array, cudaGraphicsResource_t resource, unsigned index, unsigned level);
__GT_CUDA cudaGraphicsUnregisterResource(cudaGraphicsResource_t resource);

#ifndef __GT_ONLY_DECLARATIONS
__GT_WRAPPER struct cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, enum cudaChannelFormatKind kind)
{
    struct cudaChannelFormatDesc format = {x, y, z, w, kind};
    return format;
}
__GT_WRAPPER struct cudaPitchedPtr make_cudaPitchedPtr(void *start, size_t pitch, size_t width, size_t height)
{
    struct cudaPitchedPtr pointer = {start, pitch, width, height};
    return pointer;
}
__GT_WRAPPER struct cudaPos make_cudaPos(size_t x, size_t y, size_t z) { struct cudaPos position = {x, y, z}; return position; }
__GT_WRAPPER struct cudaExtent make_cudaExtent(size_t x, size_t y, size_t z) { struct cudaExtent extent = {x, y, z}; return extent; }
#endif
#endif

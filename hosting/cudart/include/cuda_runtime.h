// The runtime API, with its forms for C++.
#ifndef __GT_CUDA_RUNTIME_H__
#define __GT_CUDA_RUNTIME_H__
#define __CUDA_RUNTIME_H__
#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C++" {
#define __GT_OVERLOAD __GT_CHECKED __GT_WRAPPER cudaError_t

// ---- Pointers of any type
#define __GT_ALLOCATES(name, parameters, ...) \
    template <class _T> __GT_OVERLOAD name parameters { return name((void **)(void *)_pointer, __VA_ARGS__); }
__GT_ALLOCATES(cudaMalloc, (_T **_pointer, size_t _size), _size)
__GT_ALLOCATES(cudaMallocPitch, (_T **_pointer, size_t *_pitch, size_t _width, size_t _height), _pitch, _width, _height)
__GT_ALLOCATES(cudaMallocManaged, (_T **_pointer, size_t _size, unsigned _flags = cudaMemAttachGlobal), _size, _flags)
__GT_ALLOCATES(cudaMallocHost, (_T **_pointer, size_t _size, unsigned = 0), _size)
__GT_ALLOCATES(cudaHostAlloc, (_T **_pointer, size_t _size, unsigned _flags), _size, _flags)
__GT_ALLOCATES(cudaHostGetDevicePointer, (_T **_pointer, void *_on_host, unsigned _flags), _on_host, _flags)
__GT_ALLOCATES(cudaMallocAsync, (_T **_pointer, size_t _size, cudaStream_t _stream), _size, _stream)
__GT_ALLOCATES(cudaMallocFromPoolAsync, (_T **_pointer, size_t _size, cudaMemPool_t _pool, cudaStream_t _stream), _size, _pool, _stream)
template <class _T> __GT_OVERLOAD cudaMallocAsync(_T **_pointer, size_t _size, cudaMemPool_t _pool, cudaStream_t _stream)
{
    return cudaMallocFromPoolAsync(_pointer, _size, _pool, _stream);
}

// ---- Symbols, which are passed by reference
#define __GT_SYMBOL ((const void *)__builtin_addressof(_symbol))
template <class _T> __GT_OVERLOAD cudaGetSymbolAddress(void **_pointer, const _T &_symbol) { return cudaGetSymbolAddress(_pointer, __GT_SYMBOL); }
template <class _T> __GT_OVERLOAD cudaGetSymbolSize(size_t *_size, const _T &_symbol) { return cudaGetSymbolSize(_size, __GT_SYMBOL); }
template <class _T>
__GT_OVERLOAD cudaMemcpyToSymbol(const _T &_symbol, const void *_from, size_t _size, size_t _offset = 0, cudaMemcpyKind _kind = cudaMemcpyHostToDevice)
{
    return cudaMemcpyToSymbol(__GT_SYMBOL, _from, _size, _offset, _kind);
}
template <class _T>
__GT_OVERLOAD cudaMemcpyToSymbolAsync(const _T &_symbol, const void *_from, size_t _size, size_t _offset = 0,
                                      cudaMemcpyKind _kind = cudaMemcpyHostToDevice, cudaStream_t _stream = 0)
{
    return cudaMemcpyToSymbolAsync(__GT_SYMBOL, _from, _size, _offset, _kind, _stream);
}
template <class _T>
__GT_OVERLOAD cudaMemcpyFromSymbol(void *_to, const _T &_symbol, size_t _size, size_t _offset = 0, cudaMemcpyKind _kind = cudaMemcpyDeviceToHost)
{
    return cudaMemcpyFromSymbol(_to, __GT_SYMBOL, _size, _offset, _kind);
}
template <class _T>
__GT_OVERLOAD cudaMemcpyFromSymbolAsync(void *_to, const _T &_symbol, size_t _size, size_t _offset = 0,
                                        cudaMemcpyKind _kind = cudaMemcpyDeviceToHost, cudaStream_t _stream = 0)
{
    return cudaMemcpyFromSymbolAsync(_to, __GT_SYMBOL, _size, _offset, _kind, _stream);
}

// ---- Kernels
#define __GT_KERNEL ((const void *)_kernel)
#define __GT_LAUNCHES(name)                                                                                            \
    template <class _T> __GT_OVERLOAD name(_T *_kernel, dim3 _grid, dim3 _block, void **_arguments, size_t _shared = 0, cudaStream_t _stream = 0) \
    {                                                                                                                  \
        return name(__GT_KERNEL, _grid, _block, _arguments, _shared, _stream);                                         \
    }
__GT_LAUNCHES(cudaLaunchKernel)
__GT_LAUNCHES(cudaLaunchCooperativeKernel)

template <class... _Formal, class... _Actual>
__GT_CHECKED static inline cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *_configuration, void (*_kernel)(_Formal...), _Actual &&..._actual)
{
    return [&](_Formal... _formal) {
        void *_arguments[] = {(void *)__builtin_addressof(_formal)..., nullptr};
        return cudaLaunchKernelExC(_configuration, __GT_KERNEL, _arguments);
    }(static_cast<_Actual &&>(_actual)...);
}

template <class _T> __GT_OVERLOAD cudaFuncGetAttributes(cudaFuncAttributes *_attributes, _T *_kernel) { return cudaFuncGetAttributes(_attributes, __GT_KERNEL); }
template <class _T> __GT_OVERLOAD cudaFuncSetAttribute(_T *_kernel, cudaFuncAttribute _attribute, int _value) { return cudaFuncSetAttribute(__GT_KERNEL, _attribute, _value); }
template <class _T> __GT_OVERLOAD cudaFuncSetCacheConfig(_T *_kernel, cudaFuncCache _preference) { return cudaFuncSetCacheConfig(__GT_KERNEL, _preference); }
template <class _T> __GT_OVERLOAD cudaFuncSetSharedMemConfig(_T *_kernel, cudaSharedMemConfig _banks) { return cudaFuncSetSharedMemConfig(__GT_KERNEL, _banks); }

// ---- Occupancy
template <class _T> __GT_OVERLOAD cudaOccupancyMaxActiveClusters(int *_clusters, _T *_kernel, const cudaLaunchConfig_t *_how) { return cudaOccupancyMaxActiveClusters(_clusters, __GT_KERNEL, _how); }
template <class _T> __GT_OVERLOAD cudaOccupancyMaxPotentialClusterSize(int *_blocks, _T *_kernel, const cudaLaunchConfig_t *_how) { return cudaOccupancyMaxPotentialClusterSize(_blocks, __GT_KERNEL, _how); }
template <class _T> __GT_OVERLOAD cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *_blocks, _T _kernel, int _threads, size_t _shared)
{
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(_blocks, __GT_KERNEL, _threads, _shared);
}
template <class _T> __GT_OVERLOAD cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *_blocks, _T _kernel, int _threads, size_t _shared, unsigned)
{
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(_blocks, __GT_KERNEL, _threads, _shared);
}
template <class _T> __GT_OVERLOAD cudaOccupancyAvailableDynamicSMemPerBlock(size_t *_shared, _T *_kernel, int _blocks, int _threads)
{
    return cudaOccupancyAvailableDynamicSMemPerBlock(_shared, __GT_KERNEL, _blocks, _threads);
}

// The largest block of those that fill a multiprocessor best, and the grid that fills them all.
template <class _T, class _SharedFor>
static inline cudaError_t cudaOccupancyMaxPotentialBlockSizeVariableSMem(int *_grid, int *_block, _T _kernel, _SharedFor _shared_for, int _limit = 0)
{
    cudaFuncAttributes _attributes;
    int _units, _most = 0;
    if (cudaError_t _error = cudaFuncGetAttributes(&_attributes, __GT_KERNEL)) return _error;
    if (cudaError_t _error = cudaDeviceGetAttribute(&_units, cudaDevAttrMultiProcessorCount, 0)) return _error;
    if (!_limit || _limit > _attributes.maxThreadsPerBlock) _limit = _attributes.maxThreadsPerBlock;
    *_grid = *_block = 0;
    for (int _threads = _limit; _threads > 0; _threads = (_threads - 1) / 32 * 32) {
        int _blocks;
        if (cudaError_t _error = cudaOccupancyMaxActiveBlocksPerMultiprocessor(&_blocks, __GT_KERNEL, _threads, _shared_for(_threads))) return _error;
        if (_blocks * _threads <= _most) continue;
        _most = _blocks * _threads;
        *_grid = _blocks * _units;
        *_block = _threads;
    }
    return cudaSuccess;
}
template <class _T> static inline cudaError_t cudaOccupancyMaxPotentialBlockSize(int *_grid, int *_block, _T _kernel, size_t _shared = 0, int _limit = 0)
{
    return cudaOccupancyMaxPotentialBlockSizeVariableSMem(_grid, _block, _kernel, [=](int) { return _shared; }, _limit);
}

// ---- The forms of earlier and later releases
__GT_OVERLOAD cudaEventCreate(cudaEvent_t *_event, unsigned _flags) { return cudaEventCreateWithFlags(_event, _flags); }
__GT_OVERLOAD cudaGraphInstantiate(cudaGraphExec_t *_executable, cudaGraph_t _graph, cudaGraphNode_t *, char *, size_t)
{
    return cudaGraphInstantiate(_executable, _graph, 0);
}
__GT_OVERLOAD cudaGraphExecUpdate(cudaGraphExec_t _executable, cudaGraph_t _graph, cudaGraphNode_t *_node, cudaGraphExecUpdateResult *_result)
{
    cudaGraphExecUpdateResultInfo _information = {};
    cudaError_t _error = cudaGraphExecUpdate(_executable, _graph, &_information);
    if (_node) *_node = _information.errorNode;
    if (_result) *_result = _information.result;
    return _error;
}
__GT_OVERLOAD cudaMemPrefetchAsync(const void *_pointer, size_t _size, cudaMemLocation _place, unsigned, cudaStream_t _stream = 0)
{
    return cudaMemPrefetchAsync(_pointer, _size, _place.type == cudaMemLocationTypeDevice ? _place.id : cudaCpuDeviceId, _stream);
}
__GT_OVERLOAD cudaMemAdvise(const void *_pointer, size_t _size, cudaMemoryAdvise _advice, cudaMemLocation _place)
{
    return cudaMemAdvise(_pointer, _size, _advice, _place.type == cudaMemLocationTypeDevice ? _place.id : cudaCpuDeviceId);
}

// ---- The channels of a type
template <class _T> struct __gt_channels { typedef _T __type; enum { __count = 1 }; };
#define __GT_CHANNELS(name, count) template <> struct __gt_channels<name##count> { typedef decltype(name##count::x) __type; enum { __count = count }; };
#define __GT_ALL_CHANNELS(name) __GT_CHANNELS(name, 1) __GT_CHANNELS(name, 2) __GT_CHANNELS(name, 4)
__GT_ALL_CHANNELS(char) __GT_ALL_CHANNELS(uchar) __GT_ALL_CHANNELS(short) __GT_ALL_CHANNELS(ushort)
__GT_ALL_CHANNELS(int) __GT_ALL_CHANNELS(uint) __GT_ALL_CHANNELS(float)

template <class _T> static inline cudaChannelFormatDesc cudaCreateChannelDesc()
{
    typedef typename __gt_channels<_T>::__type _Channel;
    const int _bits = 8 * sizeof(_Channel), _count = __gt_channels<_T>::__count;
    cudaChannelFormatKind _kind = (_Channel)0.5 ? cudaChannelFormatKindFloat : (_Channel)-1 < 0 ? cudaChannelFormatKindSigned : cudaChannelFormatKindUnsigned;
    return {_bits, _count > 1 ? _bits : 0, _count > 2 ? _bits : 0, _count > 2 ? _bits : 0, _kind};
}
static inline cudaChannelFormatDesc cudaCreateChannelDescHalf() { return {16, 0, 0, 0, cudaChannelFormatKindFloat}; }
}
#endif
#endif

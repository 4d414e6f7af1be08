// What sm_90 adds to the built-in functions. An earlier architecture refuses the instructions.
#define __GT_CLUSTER_VECTOR(name, source)                                                                         \
    __GT dim3 name()                                                                                              \
    {                                                                                                             \
        unsigned _x, _y, _z;                                                                                      \
        asm("mov.u32 %0, %%" source ".x; mov.u32 %1, %%" source ".y; mov.u32 %2, %%" source ".z;" : "=r"(_x), "=r"(_y), "=r"(_z)); \
        return {_x, _y, _z};                                                                                      \
    }
__GT_CLUSTER_VECTOR(__clusterDim, "cluster_nctaid")
__GT_CLUSTER_VECTOR(__clusterRelativeBlockIdx, "cluster_ctaid")
__GT_CLUSTER_VECTOR(__clusterGridDimInClusters, "nclusterid")
__GT_CLUSTER_VECTOR(__clusterIdx, "clusterid")
__GT unsigned __clusterRelativeBlockRank() { unsigned _rank; asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(_rank)); return _rank; }
__GT unsigned __clusterSizeInBlocks() { unsigned _size; asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(_size)); return _size; }
__GT unsigned __clusterDimIsSpecified() { return __clusterSizeInBlocks() > 1; }

__GT void __cluster_barrier_arrive() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }
__GT void __cluster_barrier_arrive_relaxed() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
__GT void __cluster_barrier_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
__GT void __threadfence_cluster() { asm volatile("fence.sc.cluster;" ::: "memory"); }

__GT void *__cluster_map_shared_rank(const void *_own, unsigned _rank) { void *_other; asm("mapa.u64 %0, %1, %2;" : "=l"(_other) : "l"(_own), "r"(_rank)); return _other; }
__GT unsigned __cluster_query_shared_rank(const void *_at) { unsigned _rank; asm("getctarank.u64 %0, %1;" : "=r"(_rank) : "l"(_at)); return _rank; }
__GT unsigned __isClusterShared(const void *_at) { return __isShared(_at); }
__GT unsigned __isCtaShared(const void *_at) { return __isShared(_at) && __cluster_query_shared_rank(_at) == __clusterRelativeBlockRank(); }

__GT void cudaGridDependencySynchronize() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
__GT void cudaTriggerProgrammaticLaunchCompletion() { asm volatile("griddepcontrol.launch_dependents;" ::: "memory"); }

#if __GT_CAPABILITY >= 90
__GT float2 atomicAdd(float2 *_at, float2 _a) { return {atomicAdd(&_at->x, _a.x), atomicAdd(&_at->y, _a.y)}; }
__GT float4 atomicAdd(float4 *_at, float4 _a) { return {atomicAdd(&_at->x, _a.x), atomicAdd(&_at->y, _a.y), atomicAdd(&_at->z, _a.z), atomicAdd(&_at->w, _a.w)}; }
#endif

from numba import cuda, float32

TILE = 32
HALF = TILE // 2


@cuda.jit
def block_sums(x, sums):
    part, t = cuda.shared.array(TILE, float32), cuda.threadIdx.x
    part[t] = x[cuda.grid(1)] if cuda.grid(1) < x.size else 0
    step = HALF
    while step:
        cuda.syncthreads()
        if t < step:
            part[t] += part[t + step]
        step //= 2
    if t == 0:
        cuda.atomic.add(sums, 0, part[0])


raise SystemExit("this is not run")

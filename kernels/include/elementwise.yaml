# For kernels that map n elements with FOR_MY_BATCHES.
dtypes: [float32, float64]
sizes: {n: 33554432}
any_shape: true
include: [../include]
fills_outputs: true
any_alignment: true
source: kernel.gpu
depth: 1
variants:
  - extends: ../include/simd.yaml
    parameters:
      ITEMS: [32768, 1024]
      STREAM: [1, 0]
      STREAMS: [2, 1, 3]
      AHEAD_BYTES: [1024, 0]
    grid: ["ceil_div(n, ITEMS * VECTOR_WIDTH)"]
  - extends: ../include/gpu.yaml
    parameters:
      ITEMS: [1, 2, 4, 8]
    grid: ["ceil_div(n, ITEMS * THREADS * VECTOR_WIDTH)"]

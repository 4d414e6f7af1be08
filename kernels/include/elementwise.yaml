# For kernels that map n elements with FOR_MY_PACKS.
dtypes: [float32, float64]
sizes: {n: 33554432}
any_shape: true
include: [../include]
source: kernel.gpu
depth: 1
variants:
  - extends: ../include/simd.yaml
    parameters:
      ITEMS: [8192, 512, 131072]
      STREAM: [1, 0]
    grid: ["ceil_div(n, ITEMS * VECTOR_WIDTH)"]
  - extends: ../include/gpu.yaml
    parameters:
      ITEMS: [1, 2, 4, 8]
    grid: ["ceil_div(n, ITEMS * THREADS * VECTOR_WIDTH)"]

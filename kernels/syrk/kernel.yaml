name: syrk
description: c = X'X, for X of k rows and n columns
dtypes: [float32, float64]
sizes: {n: 1024, k: 2048}
include: [../include]
fills_outputs: true
any_alignment: true
arguments:
  - {name: n, type: int64, value: n}
  - {name: k, type: int64, value: k}
  - {name: x, type: real, shape: [k, n], role: in}
  - {name: c, type: real, shape: [n, n], role: out}
reference: reference.py:syrk
depth: k
flops: n * (n + 1) * k
bytes: real_bytes * (k * n + n * n)
baselines:
  - {name: NumPy, backend: cpu, function: "baselines.py:with_arrays"}
  - {name: CuPy, backend: [cuda, hip], function: "../include/cublas.py:syrk"}
  - {name: PyTorch, backend: [cpu, cuda], function: "baselines.py:with_torch"}

source: kernel.gpu
parameters:
  UPPER_ONLY: [1, 0]
launches:
  - entry: syrk
    grid: ["ceil_div(n, BLOCK_M) * ceil_div(n, BLOCK_N)"]
  - entry: mirror
    when: UPPER_ONLY
    arguments: [n, c]
    block: [helper_threads]
    grid: ["ceil_div(n, 16) ** 2"]
variants:
  - {name: packed, extends: ../include/gemm_packed.yaml}
  - {name: register_tiled, extends: ../include/gemm_register_tiled.yaml}

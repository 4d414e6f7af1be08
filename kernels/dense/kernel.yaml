name: dense
description: y = activation(x weights + bias)
dtypes: [float32, float64, float16, bfloat16]
sizes: {m: 1024, n: 1024, k: 1024}
options:
  activation: [relu, none, gelu, sigmoid, tanh]
  tf32: {values: [0, 1], optional: true}
include: [../include]
fills_outputs: true
any_alignment: true
arguments:
  - {name: m, type: int64, value: m}
  - {name: n, type: int64, value: n}
  - {name: k, type: int64, value: k}
  - {name: x, type: real, shape: [m, k], role: in}
  - {name: weights, type: real, shape: [k, n], role: in}
  - {name: bias, type: real, shape: [n], role: in}
  - {name: y, type: real, shape: [m, n], role: out}
reference: ../include/activations.py:dense
depth: k + 1
flops: 2 * m * n * k
bytes: real_bytes * (m * k + k * n + m * n + n)
baselines:
  - {name: NumPy, backend: cpu, function: "../include/activations.py:dense_with_arrays"}
  - {name: CuPy, backend: [cuda, hip], function: "../include/cublas.py:dense"}
  - {name: PyTorch, backend: [cpu, cuda], function: "../include/activations.py:dense_with_torch"}

source: kernel.gpu
parameters:
  FUSED: [1, 0]
# A second launch would round 16-bit results twice.
constraints: [FUSED or real_bytes > 2]
launches:
  - &product
    entry: dense
    grid: ["ceil_div(m, BLOCK_M) * ceil_div(n, BLOCK_N)"]
  - &finish
    entry: finish
    when: not FUSED
    arguments: [m, n, bias, y]
    block: [helper_threads]
    grid: ["ceil_div(m * ceil_div(n, number_width), helper_items)"]
variants:
  - name: packed
    extends: ../include/gemm_packed.yaml
    scratch:
      - {name: wide_y, type: float32, shape: ["(real_bytes == 2) * m * n"]}
  - name: warpgroups
    extends: ../include/gemm_warpgroups.yaml
    source: warpgroups.gpu
    scalars:
      - {name: x_map, type: tensor_map, array: x, box: [BLOCK_M, 64], swizzle: 128}
      - {name: weights_map, type: tensor_map, array: weights, box: [64, 64], swizzle: 128}
      - {name: y_map, type: tensor_map, array: y, box: [16, 64], swizzle: 128}
    launches:
      - entry: dense_warpgroups
        arguments: [m, n, k, x_map, weights_map, bias, y_map]
        grid: ["CLUSTER * min(tiles_in_matrix, device_units // CLUSTER)"]
  - name: tensor_core
    extends: ../include/gemm_tensor_core.yaml
    requires: [real_bytes == 2]
    launches: &with_room [{<<: *product, shared_memory: room}, *finish]
  - name: tensor_core_tf32
    extends: ../include/gemm_tensor_core.yaml
    requires: [real_bytes == 4 and tf32]
    tolerance: {tf32: true, reason: The option tf32 asks for it.}
    launches: *with_room
  - {name: register_tiled, extends: ../include/gemm_register_tiled.yaml}

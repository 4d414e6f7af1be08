name: gemm
description: C = alpha A B + beta C, for one matrix or a batch
dtypes: [float32, float64, float16, bfloat16]
sizes:
  batch: {default: 1, optional: true, verify_up_to: 3}
  m: 1024
  n: 1024
  k: 1024
options:
  tf32: {values: [0, 1], optional: true}
include: [../include]
fills_outputs: true
any_alignment: true
arguments:
  - {name: batch, type: int64, value: batch}
  - {name: m, type: int64, value: m}
  - {name: n, type: int64, value: n}
  - {name: k, type: int64, value: k}
  - {name: alpha, type: accumulator, value: [1.0, -1.5]}
  - {name: beta, type: accumulator, value: [0.0, 0.5]}
  - {name: a, type: real, shape: [batch, m, k], role: in}
  - {name: b, type: real, shape: [batch, k, n], role: in}
  - {name: c, type: real, shape: [batch, m, n], role: inout, optional: true}
reference: reference.py:gemm
error_scale: reference.py:error_scale
depth: k
flops: 2 * batch * m * n * k
bytes: real_bytes * batch * (m * k + k * n + m * n)
baselines:
  - {name: NumPy, backend: cpu, function: "baselines.py:numpy_gemm"}
  - {name: cuBLAS, backend: cuda, function: "../include/cublas.py:gemm"}
  - {name: hipBLAS, backend: hip, function: "../include/cublas.py:gemm"}
  - {name: PyTorch, backend: [cpu, cuda], function: "baselines.py:torch_gemm"}
  - {name: CLBlast, backend: opencl, function: "baselines.py:clblast_gemm", slow: true}

variants:
  - name: packed
    description: Packed panels and SIMD registers
    extends: ../include/gemm_packed.yaml
    <<: &blocked
      source: blocked.gpu
      entry: gemm_blocked
      grid: ["batch * ceil_div(m, BLOCK_M) * ceil_div(n, BLOCK_N)"]
    scratch:
      - {name: wide_c, type: float32, shape: ["(real_bytes == 2) * batch * m * n"]}

  - name: warpgroups
    extends: ../include/gemm_warpgroups.yaml
    source: warpgroups.gpu
    scalars:
      - {name: a_map, type: tensor_map, array: a, box: [1, BLOCK_M, 64], swizzle: 128}
      - {name: b_map, type: tensor_map, array: b, box: [1, 64, 64], swizzle: 128}
      - {name: c_map, type: tensor_map, array: c, box: [1, 16, 64], swizzle: 128}
    launches:
      - entry: gemm_warpgroups
        arguments: [batch, m, n, k, alpha, beta, a_map, b_map, c_map, c]
        grid: ["CLUSTER * min(batch * tiles_in_matrix, device_units // CLUSTER)"]

  - name: tensor_core
    extends: ../include/gemm_tensor_core.yaml
    <<: *blocked
    requires: [real_bytes == 2]
    shared_memory: room

  - name: tensor_core_tf32
    extends: ../include/gemm_tensor_core.yaml
    <<: *blocked
    requires: [real_bytes == 4 and tf32]
    tolerance: {tf32: true, reason: The option tf32 asks for it.}
    shared_memory: room

  - name: register_tiled
    description: Register and warp tiles, vector loads, double buffering
    extends: ../include/gemm_register_tiled.yaml
    <<: *blocked

  - name: packed_split_k
    description: For thin shapes, the depth shared among work-groups
    extends: ../include/gemm_packed.yaml
    <<: &split_k
      source: split_k.gpu
      # With more blocks than this, every compute unit has work without a split.
      requires: ["real_bytes > 2", "batch * m * n <= 128 * 128 * device_units"]
      parameters:
        SPLITS: [8, 2, 32, 128]
      derived:
        slice: 32 * ceil_div(k, 32 * SPLITS)
        slices: ceil_div(k, slice)
      scalars:
        - {name: slice, type: int64, value: slice}
      scratch:
        - {name: products, type: real, shape: [slices, batch, m, n]}
      launches:
        - entry: multiply_slices
          arguments: [batch, m, n, k, slice, a, b, products]
          grid: ["slices * batch * ceil_div(m, BLOCK_M) * ceil_div(n, BLOCK_N)"]
        - entry: add_slices
          arguments: [batch, m, n, k, slice, alpha, beta, products, c]
          block: [helper_threads]
          grid: ["ceil_div(batch * m * n, helper_items)"]

  - name: register_tiled_split_k
    description: For thin shapes, the depth shared among work-groups
    extends: ../include/gemm_register_tiled.yaml
    <<: *split_k

  - name: few_rows_simd
    description: For a vector or a few rows times a matrix, which is read once and in order
    extends: thin.yaml
    source: few_rows_simd.gpu
    <<: &on_cpu
      suits: cpu
      language: opencl
      defines: {SIMD: 1}
      block: [1]
    requires: [m <= 32]
    parameters:
      VECTOR_WIDTH: [8, 4, 16, 2]
      STREAMS: [8, 4]
      TILE_VECTORS: [2, 1, 3]
      ROOM: [4096, 16384, 65536]
      WAVES: [1, 4]
      AHEAD: [1, 0, 24]
      ACROSS: [1, 0]
    derived:
      helper_threads: 1
      helper_items: 4096
      vector_bytes: VECTOR_WIDTH * max(real_bytes, 4)
      tile: TILE_VECTORS * VECTOR_WIDTH
      height: m
      # As many strips as the room needs, evened out. With ACROSS, each thread has its own, which
      # saves cutting the depth and adding the slices.
      sharers: max(1, ACROSS * device_units)
      strips: sharers * ceil_div(n, sharers * tile * max(1, ROOM // (m * tile)))
      width: tile * ceil_div(n, tile * strips)
      pieces: batch * ceil_div(n, width)
      slice: 64 * ceil_div(k, 64 * ceil_div(WAVES * device_units, pieces))
    constraints:
      - vector_bytes == min(device_vector_bytes, 64)
      - (STREAMS + 1) * TILE_VECTORS < 16 + 16 * (vector_bytes != 32)
      - (ROOM + 256) * max(real_bytes, 4) <= device_shared_bytes

  - name: few_columns_simd
    description: For a matrix, which is read once and in order, times a vector or a few columns
    extends: thin.yaml
    source: few_columns_simd.gpu
    <<: *on_cpu
    requires: [n <= 16]
    parameters:
      VECTOR_WIDTH: [8, 4, 16, 2]
      STREAMS: [4, 8]
      TILE_N: [1, 2, 4]
      ROOM: [4096, 2048, 32768]
      WAVES: [1, 4]
      AHEAD: [0, 1]
    derived:
      helper_threads: 1
      helper_items: 4096
      vector_bytes: VECTOR_WIDTH * max(real_bytes, 4)
      height: 256
      width: n
      pieces: batch * ceil_div(m, height)
      slice: 1024 * ceil_div(k, 1024 * ceil_div(WAVES * device_units, pieces))
    constraints:
      - vector_bytes == min(device_vector_bytes, 64)
      - (STREAMS + 1) * TILE_N < 16 + 16 * (vector_bytes != 32)
      - (ROOM + 4096) * max(real_bytes, 4) <= device_shared_bytes

  - name: few_rows
    description: For a vector or a few rows times a matrix, with a quad for each work-item
    extends: thin.yaml
    source: few_rows.gpu
    <<: &on_gpu
      suits: gpu
      block: [32 * WARPS]
    requires: [m <= 32]
    parameters:
      TILE_M: [4, 1, 8]
      WARPS: [8, 4]
      WAVES: [8, 2]
    derived:
      helper_threads: 128
      helper_items: 128
      height: TILE_M
      width: 512 // max(real_bytes, 4)
      pieces: batch * ceil_div(m, height) * ceil_div(n, width)
      slice: 128 * ceil_div(k, 128 * ceil_div(WAVES * device_units, pieces))

  - name: few_columns
    description: For a matrix times a vector or a few columns, with a warp for each row
    extends: thin.yaml
    source: few_columns.gpu
    <<: *on_gpu
    requires: [n <= 16]
    parameters:
      TILE_N: [4, 1, 8]
      WARPS: [4, 8]
      WAVES: [8, 2]
    derived:
      helper_threads: 128
      helper_items: 128
      height: WARPS
      width: TILE_N
      pieces: batch * ceil_div(m, height) * ceil_div(n, width)
      slice: 1024 * ceil_div(k, 1024 * ceil_div(WAVES * device_units, pieces))

  - name: tiled
    description: Square tiles in shared memory
    suits: gpu
    source: tiled.gpu
    entry: gemm_tiled
    parameters:
      TILE: [16, 8, 32]
    block: [TILE * TILE]
    grid: ["batch * ceil_div(m, TILE) * ceil_div(n, TILE)"]

  - name: transposed
    description: B transposed first, so that both operands are read along rows
    source: transposed.gpu
    parameters:
      BLOCK_M: [16, 4]
      BLOCK_N: [16, 4]
    scratch:
      - {name: b_transposed, type: real, shape: [batch, n, k]}
    block: [BLOCK_M * BLOCK_N]
    launches:
      - entry: transpose_b
        arguments: [n, k, b, b_transposed]
        grid: ["batch * ceil_div(k, BLOCK_M) * ceil_div(n, BLOCK_N)"]
      - entry: gemm_transposed
        arguments: [m, n, k, alpha, beta, a, b_transposed, c]
        grid: ["batch * ceil_div(m, BLOCK_M) * ceil_div(n, BLOCK_N)"]

  - name: naive
    description: One work-item for each element, with no tiling
    source: naive.gpu
    entry: gemm_naive
    parameters:
      BLOCK_M: [8, 2]
      BLOCK_N: [32, 128]
    block: [BLOCK_M * BLOCK_N]
    grid: ["batch * ceil_div(m, BLOCK_M) * ceil_div(n, BLOCK_N)"]

  - name: blas
    description: A BLAS library on the cpu device
    suits: cpu
    source: blas.py
    entry: gemm
    requires: [real_bytes > 2]
    parameters:
      BLAS: [device_blas]
      THREADS: [device_threads]

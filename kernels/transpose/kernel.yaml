name: transpose
description: y = x', for any shape
dtypes: [float32, float64, bfloat16]
sizes: {rows: 8192, cols: 4096}
include: [../include]
fills_outputs: true
any_alignment: true
arguments:
  - {name: rows, type: int64, value: rows}
  - {name: cols, type: int64, value: cols}
  - {name: x, type: real, shape: [rows, cols], role: in}
  - {name: y, type: real, shape: [cols, rows], role: out}
reference: reference.py:transpose
depth: 1
bytes: 2 * rows * cols * real_bytes
baselines:
  - {name: NumPy, backend: cpu, function: "baselines.py:with_arrays"}
  - {name: CuPy, backend: [cuda, hip], function: "baselines.py:with_arrays"}
  - {name: PyTorch, backend: [cpu, cuda], function: "baselines.py:with_torch"}
variants:
  - extends: ../include/simd.yaml
    source: simd.gpu
    entry: transpose_simd
    parameters:
      BLOCK_ROWS: [64, 128, 256, 512]
      BLOCK_COLS: [64, 128, 256]
      STREAM: [1, 0]
    constraints: ["BLOCK_COLS * (BLOCK_ROWS * max(real_bytes, 4) + 64) <= device_shared_bytes"]
    grid: ["ceil_div(rows, BLOCK_ROWS) * ceil_div(cols, BLOCK_COLS)"]
  - name: tiled
    description: Squares through shared memory
    suits: gpu
    source: tiled.gpu
    entry: transpose_tiled
    parameters:
      TILE: [32, 16, 64]
      STEP: [8, 4, 16]
      PAD: [1, 0]
    block: [TILE * STEP]
    grid: ["ceil_div(rows, TILE) * ceil_div(cols, TILE)"]

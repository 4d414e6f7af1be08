name: transform
description: y = scale x + slope i, with i the flat index, for a contiguous or strided x
dtypes: [float32, float64]
sizes:
  rows: 8192
  cols: 4096
  # In elements. 0 leaves no gap between rows.
  row_stride: {default: 0, min: 0, optional: true, verify_up_to: 200}
  col_stride: {default: 1, optional: true, verify_up_to: 3}
derived:
  n: rows * cols
  pitch: row_stride + (row_stride == 0) * cols * col_stride
include: [../include]
fills_outputs: true
any_alignment: true
arguments:
  - {name: n, type: int64, value: n}
  - {name: cols, type: int64, value: cols}
  - {name: pitch, type: int64, value: pitch}
  - {name: step, type: int64, value: col_stride}
  - {name: scale, type: real, value: [2.0, -0.5]}
  - {name: slope, type: real, value: [0.001, 0.0]}
  - {name: x, type: real, shape: [rows, cols], strides: [row_stride, col_stride], role: in}
  - {name: y, type: real, shape: [rows, cols], role: out}
reference: reference.py:transform
depth: 1
flops: 3 * n
bytes: 2 * n * real_bytes
baselines:
  - {name: NumPy, backend: cpu, function: "baselines.py:with_arrays"}
  - {name: CuPy, backend: [cuda, hip], function: "baselines.py:with_arrays"}

source: kernel.gpu
entry: transform
parameters:
  STRIDED: [0, 1]
constraints: ["STRIDED or (pitch == cols and col_stride == 1)"]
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

name: reduce
description: The sum, mean or maximum of a matrix, or along either of its axes
dtypes: [float32, float64]
sizes: {rows: 8192, cols: 8192}
options:
  operation: [sum, mean, max]
  axis: [all, 0, 1]
derived:
  lines: (axis == "all") + (axis == 0) * cols + (axis == 1) * rows
  length: rows * cols // lines
include: [../include]
fills_outputs: true
any_alignment: true
arguments:
  - {name: lines, type: int64, value: lines}
  - {name: length, type: int64, value: length}
  - {name: x, type: real, shape: [rows, cols], role: in}
  - {name: y, type: real, shape: [lines], role: out}
reference: reference.py:reduce
depth: length
flops: rows * cols
bytes: (rows * cols + lines) * real_bytes
baselines:
  - {name: NumPy, backend: cpu, function: "reference.py:reduce"}
  - {name: CuPy, backend: [cuda, hip], function: "reference.py:reduce"}
  - {name: PyTorch, backend: [cpu, cuda], function: "baselines.py:with_torch"}

source: kernel.gpu
# ITEMS only matters along columns.
constraints: ["axis == 0 or ITEMS == 1"]
scalars:
  - {name: pieces, type: int64, value: pieces}
  - {name: one_piece, type: int64, value: 1}
  - {name: divisor, type: real, value: 'max(1, (operation == "mean") * length)'}
  - {name: no_divisor, type: real, value: 1}
scratch:
  - {name: partial, type: real, shape: ["(pieces > 1) * pieces * lines"]}
launches:
  - entry: along_rows
    when: axis != 0 and pieces == 1
    arguments: &whole [lines, length, pieces, divisor, x, y]
    grid: [lines]
  - entry: along_rows
    when: axis != 0 and pieces > 1
    arguments: &first [lines, length, pieces, no_divisor, x, partial]
    grid: [lines * pieces]
  - entry: along_rows
    when: axis != 0 and pieces > 1
    arguments: &second [lines, pieces, one_piece, divisor, partial, y]
    grid: [lines]
  - {entry: along_columns, when: axis == 0 and pieces == 1, arguments: *whole, grid: [across]}
  - {entry: along_columns, when: axis == 0 and pieces > 1, arguments: *first, grid: [across * pieces]}
  - entry: along_columns
    when: axis == 0 and pieces > 1 and on_cpu
    arguments: *second
    grid: [across]
  - entry: across_pieces
    when: axis == 0 and pieces > 1 and not on_cpu
    arguments: [lines, pieces, divisor, partial, y]
    grid: ["ceil_div(lines, 32)"]
variants:
  - extends: ../include/simd.yaml
    parameters:
      SPLITS: [16, 1, 4, 256]
      ITEMS: [512, 1, 64]
      STREAMS: [6, 3, 4, 8]
    derived:
      pieces: min(SPLITS, ceil_div(length, 64 + 8192 * (axis != 0)))
      across: ceil_div(lines, ITEMS * VECTOR_WIDTH)
  - extends: ../include/gpu.yaml
    parameters:
      SPLITS: [1024, 1, 16, 128, 8192]
      ITEMS: [1, 2]
    defines: {STREAMS: 4}
    derived:
      pieces: min(SPLITS, ceil_div(length, 64 + 8192 * (axis != 0)))
      across: ceil_div(lines, ITEMS * THREADS * VECTOR_WIDTH)

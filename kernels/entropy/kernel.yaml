name: entropy
description: The sum of x log(x + 1e-12) over each row
extends: ../include/rowwise.yaml
entry: entropy
defines: {AHEAD_BYTES: 2048 * on_cpu}
arguments:
  - {name: x, type: real, shape: [rows, cols], role: in, range: [0, 1]}
  - {name: y, type: real, shape: [rows], role: out}
reference: reference.py:entropy
error_scale: reference.py:error_scale
flops: 4 * rows * cols
bytes: (rows * cols + rows) * real_bytes
baselines:
  - {name: NumPy, backend: cpu, function: "baselines.py:with_arrays"}
  - {name: CuPy, backend: [cuda, hip], function: "baselines.py:with_cupy"}

name: l2_normalize
description: Each row over its L2 norm, with the inverse norm clamped at 1e12
extends: ../include/rowwise.yaml
dtypes: [float32, float64, bfloat16]
entry: l2_normalize
parameters:
  RSQRT: [0, 1]
  STREAM: [1, 0]
  AHEAD_BYTES: [2048, 0, 1024]
constraints: ["on_cpu or STREAM + AHEAD_BYTES == 0"]
arguments:
  - {name: x, type: real, shape: [rows, cols], role: in}
  - {name: y, type: real, shape: [rows, cols], role: out}
reference: reference.py:l2_normalize
flops: 3 * rows * cols
bytes: 2 * rows * cols * real_bytes
baselines:
  - {name: NumPy, backend: cpu, function: "baselines.py:with_arrays"}
  - {name: CuPy, backend: [cuda, hip], function: "baselines.py:with_cupy"}
  - {name: PyTorch, backend: [cpu, cuda], function: "baselines.py:with_torch"}

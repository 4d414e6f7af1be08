name: softmax
description: The softmax of each row
extends: ../include/rowwise.yaml
dtypes: [float32, float64, bfloat16]
entry: softmax
parameters:
  ONLINE: [0, 1]
# Three passes keep the exponentials in y, which would round 16-bit results twice.
constraints: [ONLINE or real_bytes > 2]
arguments:
  - {name: x, type: real, shape: [rows, cols], role: in}
  - {name: y, type: real, shape: [rows, cols], role: out}
reference: reference.py:softmax
flops: 5 * rows * cols
bytes: 2 * rows * cols * real_bytes
baselines:
  - {name: NumPy, backend: cpu, function: "baselines.py:with_arrays"}
  - {name: SciPy, backend: cpu, function: "baselines.py:with_scipy"}
  - {name: CuPy, backend: [cuda, hip], function: "baselines.py:with_arrays"}
  - {name: PyTorch, backend: [cpu, cuda], function: "baselines.py:with_torch"}

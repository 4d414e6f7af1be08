name: softmax
description: The softmax of each row
extends: ../include/rowwise.yaml
entry: softmax
parameters:
  ONLINE: [0, 1]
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

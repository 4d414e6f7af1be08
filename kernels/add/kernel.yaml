name: add
description: out = x + y, element by element
extends: ../include/elementwise.yaml
dtypes: [float32, float64, bfloat16]
entry: binary
options:
  in_place: [0, 1]
arguments:
  - {name: n, type: int64, value: n}
  - {name: x, type: real, shape: [n], role: in}
  - {name: y, type: real, shape: [n], role: in}
  - {name: out, type: real, shape: [n], role: out, in_place: {of: x, when: in_place}}
reference: reference.py:add
flops: n
bytes: 3 * n * real_bytes
baselines:
  - {name: NumPy, backend: cpu, function: "baselines.py:with_arrays"}
  - {name: CuPy, backend: [cuda, hip], function: "baselines.py:with_arrays"}
  - {name: PyTorch, backend: [cpu, cuda], function: "baselines.py:with_torch"}

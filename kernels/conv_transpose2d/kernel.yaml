name: conv_transpose2d
description: Transposed convolution, the adjoint of conv2d
extends: ../include/window.yaml
sizes: {filters: 64}
derived:
  out_h: (height - 1) * stride_h + reach_h - 2 * pad_h
  out_w: (width - 1) * stride_w + reach_w - 2 * pad_w
arguments:
  - {name: filters, type: int64, value: filters}
  - {name: weights, type: real, shape: [channels, filters, window_h, window_w], role: in}
  - {name: y, type: real, shape: [batch, filters, out_h, out_w], role: out}
reference: ../include/windows.py:conv_transpose2d
depth: channels * taps
flops: 2 * batch * channels * filters * height * width * taps
bytes: batch * (channels * height * width + filters * out_h * out_w) * real_bytes
baselines:
  - {name: PyTorch, backend: [cpu, cuda], function: "../include/window_baselines.py:conv_transpose2d"}

source: kernel.gpu
entry: conv_transpose2d
grid:
  - >-
    ceil_div(batch * ceil_div(filters, TILE) * out_h * stride_w
    * ceil_div(ceil_div(out_w, stride_w), number_width), group_items)
variants:
  - extends: ../include/window_simd.yaml
  - extends: ../include/window_gpu.yaml

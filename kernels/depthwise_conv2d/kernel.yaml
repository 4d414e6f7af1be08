name: depthwise_conv2d
description: Convolution with one filter for each channel
extends: ../include/window.yaml
arguments:
  - {name: weights, type: real, shape: [channels, window_h, window_w], role: in}
  - {name: y, type: real, shape: [batch, channels, out_h, out_w], role: out}
reference: ../include/windows.py:depthwise_conv2d
depth: taps
flops: 2 * batch * channels * out_h * out_w * taps
bytes: batch * channels * (height * width + out_h * out_w) * real_bytes
baselines:
  - {name: PyTorch, backend: [cpu, cuda], function: "../include/window_baselines.py:depthwise_conv2d"}

source: kernel.gpu
entry: slide
grid:
  - ceil_div(batch * channels * ceil_div(out_h, TILE) * ceil_div(out_w, number_width), group_items)
variants:
  - extends: ../include/window_simd.yaml
  - extends: ../include/window_gpu.yaml

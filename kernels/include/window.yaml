# The geometry that convolutions and pooling share. Images are NCHW.
dtypes: [float32, float64]
sizes:
  batch: {default: 8, verify_up_to: 2}
  channels: 64
  height: 56
  width: 56
  window_h: {default: 3, verify_up_to: 5}
  window_w: {default: 3, verify_up_to: 5}
  stride_h: {default: 1, verify_up_to: 3}
  stride_w: {default: 1, verify_up_to: 3}
  pad_h: {default: 1, min: 0, verify_up_to: 3}
  pad_w: {default: 1, min: 0, verify_up_to: 3}
  dilation_h: {default: 1, verify_up_to: 2}
  dilation_w: {default: 1, verify_up_to: 2}
derived:
  taps: window_h * window_w
  reach_h: dilation_h * (window_h - 1) + 1
  reach_w: dilation_w * (window_w - 1) + 1
  out_h: (height + 2 * pad_h - reach_h) // stride_h + 1
  out_w: (width + 2 * pad_w - reach_w) // stride_w + 1
requires: ["out_h >= 1", "out_w >= 1"]
include: [../include]
fills_outputs: true
any_alignment: true
arguments:
  - {name: batch, type: int64, value: batch}
  - {name: channels, type: int64, value: channels}
  - {name: height, type: int64, value: height}
  - {name: width, type: int64, value: width}
  - {name: out_h, type: int64, value: out_h}
  - {name: out_w, type: int64, value: out_w}
  - {name: window_h, type: int32, value: window_h}
  - {name: window_w, type: int32, value: window_w}
  - {name: stride_h, type: int32, value: stride_h}
  - {name: stride_w, type: int32, value: stride_w}
  - {name: pad_h, type: int32, value: pad_h}
  - {name: pad_w, type: int32, value: pad_w}
  - {name: dilation_h, type: int32, value: dilation_h}
  - {name: dilation_w, type: int32, value: dilation_w}
  - {name: x, type: real, shape: [batch, channels, height, width], role: in}

extends: base/spacecraft
board: {name: xavier_nx, cores: 2}  # the 10 W modes have 2 or 4
backend: tensorrt
stand_in: onnx_runtime
budgets:
  memory_mib: 2048  # GPU memory included
  model_mib: 2  # the FP32 ONNX file
  engine_mib: 0.95  # under 1 MB, as the DenseMAE paper requires
  power_w: 10

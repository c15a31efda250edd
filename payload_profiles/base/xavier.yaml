extends: base/spacecraft
board: {name: xavier_nx, cores: 2}  # the 10 W modes have 2 or 4
backend: tensorrt
stand_in: onnx_runtime
budgets:
  memory_mib: 2048  # GPU memory included
  model_mib: 2  # the FP32 ONNX file; its FP16 engine must stay under 1 MB

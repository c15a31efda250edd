extends: base/spacecraft
board: {name: pi3, cores: 4}
backend: tflite
budgets:
  memory_mib: 64
  model_mib: 0.5
per_backend:
  onnx_runtime: {budgets.memory_mib: 192, budgets.model_mib: 2}
  tensorrt: {budgets.memory_mib: 2048, budgets.model_mib: 2}

# For another variant: --set model=densemae-32-trt, or a bundle of your own.
extends: xavier-mwir
description: DenseMAE on one uncalibrated MWIR band, on a Jetson Xavier NX
model: densemae-64-dwres
budgets: {engine_mib: 2.5}  # its engine measured 2.1 MB, where the paper asks for under 1

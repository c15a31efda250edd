# For another variant: --set model=densemae-32-trt, or a bundle of your own.
extends: xavier-mwir
description: DenseMAE on one uncalibrated MWIR band, on a Jetson Xavier NX
model: densemae-64-dwres

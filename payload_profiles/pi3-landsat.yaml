description: EmberNet on Landsat's bands; Raspberry Pi 3, TFLite INT8
extends: [base/pi3, base/landsat, gates/fire-contextual, gates/scar-cells]
model: embernet

description: EmberNet on calibrated 4 and 11 um bands, as VIIRS, SLSTR and GOES give; Raspberry Pi 3, TFLite INT8
extends: [base/pi3, base/thermal]

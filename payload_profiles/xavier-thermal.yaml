description: EmberNet on calibrated 4 and 11 um bands, on a Jetson Xavier NX
extends: [base/xavier, base/thermal]

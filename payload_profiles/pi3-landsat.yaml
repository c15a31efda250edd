description: EmberNet on Landsat's bands; Raspberry Pi 3, TFLite INT8
extends: [base/pi3, base/landsat, gates/scar-cells]
model: embernet
gates:
  fire:
    steps:
      - {name: fire evidence, action: require, evidence: true}

extends: xavier-mwir
description: EmberNet on the frames of an uncalibrated 640 x 512 microbolometer, on a Jetson Xavier NX
sensor:
  optional_bands: []
  frames: {lines: 512, step_lines: 128}  # four looks; a smaller step gives the loop fewer lines a frame
design_load: {width: 640, lines: 115200, line_rate_hz: 3840}  # 30 frames a second, for 30 s
source: {buffer_lines: 4096}  # 32 frames

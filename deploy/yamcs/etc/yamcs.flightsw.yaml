services:
  - class: org.yamcs.archive.XtceTmRecorder
  - class: org.yamcs.archive.EventRecorder
  - class: org.yamcs.archive.ReplayServer
  - class: org.yamcs.ProcessorCreatorService
    args: {name: realtime, type: realtime}

dataLinks:
  - name: downlink
    class: org.yamcs.tctm.UdpTmDataLink
    stream: tm_realtime
    port: ${env.YAMCS_UDP_PORT:10015}
    maxLength: 65000
    packetPreprocessorClassName: org.yamcs.pus.PusPacketPreprocessor
    packetPreprocessorArgs:
      errorDetection:
        type: CRC-16-CCIIT  # Yamcs's own spelling
      timeEncoding:
        type: CUC
        epoch: CUSTOM
        epochUTC: "1970-01-01T00:00:00Z"  # the profile's link.epoch_posix_s
        timeIncludesLeapSeconds: false

mdb:
  - type: xtce
    args: {file: flightsw.xml}

streamConfig:
  tm:
    - {name: tm_realtime, processor: realtime}
    - {name: tm_dump}
  event: [events_realtime, events_dump]

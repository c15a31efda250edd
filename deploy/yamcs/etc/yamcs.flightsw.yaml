services:
  - class: org.yamcs.archive.XtceTmRecorder
  - class: org.yamcs.archive.EventRecorder
  - class: org.yamcs.archive.CommandHistoryRecorder
  - class: org.yamcs.archive.ReplayServer
  - class: org.yamcs.ProcessorCreatorService
    args: {name: realtime, type: realtime}

mdb:
  - type: xtce
    args: {file: flightsw.xml}

streamConfig:
  tm:
    - {name: tm_realtime, processor: realtime}
    - {name: tm_dump}
  tc:
    - {name: tc_realtime, processor: realtime}
  cmdHist: [cmdhist_realtime, cmdhist_dump]
  event: [events_realtime, events_dump]

# This list comes last, so that run.sh can add to it.
dataLinks:
  - name: downlink
    class: org.yamcs.tctm.TcpTmDataLink
    stream: tm_realtime
    host: 127.0.0.1
    port: ${env.YAMCS_BRIDGE_PORT}
    packetInputStreamClassName: org.yamcs.tctm.CcsdsPacketInputStream
    packetInputStreamArgs: {maxPacketLength: 65000}
    packetPreprocessorClassName: org.yamcs.pus.PusPacketPreprocessor
    packetPreprocessorArgs:
      errorDetection:
        type: CRC-16-CCIIT  # Yamcs's own spelling
      timeEncoding:
        type: CUC
        epoch: CUSTOM
        epochUTC: "1970-01-01T00:00:00Z"  # the profile's link.epoch_posix_s
        timeIncludesLeapSeconds: false

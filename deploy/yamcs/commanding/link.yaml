  # run.sh appends this to the dataLinks of yamcs.flightsw.yaml. It reaches `flightsw-ground command relay`.
  - name: uplink
    class: org.yamcs.tctm.TcpTcDataLink
    stream: tc_realtime
    host: 127.0.0.1
    port: ${env.YAMCS_RELAY_PORT}
    commandPostprocessorClassName: org.yamcs.pus.PusCommandPostprocessor
    commandPostprocessorArgs:
      errorDetection:
        type: CRC-16-CCIIT

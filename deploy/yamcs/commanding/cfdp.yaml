  # run.sh adds this to the services of yamcs.flightsw.yaml. It uploads a file from a bucket to the unit's staging folder.
  - class: org.yamcs.cfdp.CfdpService
    name: cfdp
    args:
      localEntities: [{name: ground, id: 1}]
      remoteEntities: [{name: unit, id: 2}]
      maxPduSize: 300  # with its telecommand and a signature, within the default link.max_packet_bytes
      sleepBetweenPdus: ${env.YAMCS_PDU_GAP_MS:5}
      eofAckTimeout: 2000
      eofAckLimit: 30
      inactivityTimeout: 60000
      hasDownloadCapability: false
      hasFileListingCapability: false

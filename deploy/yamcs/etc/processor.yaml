realtime:
  services:
    - class: org.yamcs.StreamTmPacketProvider
  config:
    subscribeAll: true
Archive:
  services:
    - class: org.yamcs.tctm.ReplayService
ArchiveRetrieval:
  services:
    - class: org.yamcs.tctm.ReplayService

realtime:
  services:
    - class: org.yamcs.StreamTmPacketProvider
    - class: org.yamcs.StreamTcCommandReleaser
  config:
    subscribeAll: true
Archive:
  services:
    - class: org.yamcs.tctm.ReplayService
ArchiveRetrieval:
  services:
    - class: org.yamcs.tctm.ReplayService

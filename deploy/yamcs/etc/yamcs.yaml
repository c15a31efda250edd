# One instance, with its web interface on this machine only. Unless it commands, it has no log-in: add one before
# changing the address.
services:
  - class: org.yamcs.http.HttpServer
    args:
      address: 127.0.0.1
      port: ${env.YAMCS_HTTP_PORT:8090}
dataDir: data
instances: [flightsw]
secretKey: ${env.YAMCS_SECRET_KEY}

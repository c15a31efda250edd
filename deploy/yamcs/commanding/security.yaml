# The name is that of Yamcs's own default account, so that this password replaces that account's well-known one.
enabled: true
authModules:
  - class: org.yamcs.security.SingleUserAuthModule
    args:
      username: admin
      password: ${env.YAMCS_PASSWORD}
      superuser: true

# An OpenShift cluster that is there already. See docs/existing.md.
format: 1
cluster: existing
require: conformant
existing:
  install: false
  reconfigure: false
network:
  attachment: default/machine-network
  resolver: 192.0.2.1
  staticPool: {first: 192.0.2.200, last: 192.0.2.210, prefixLength: 24, gateway: 192.0.2.1}
hostedCluster:
  name: hosted
  baseDomain: example.test
  apiAddress: 192.0.2.150
  ingressAddress: 192.0.2.200

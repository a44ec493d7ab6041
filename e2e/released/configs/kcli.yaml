# A new OpenShift cluster on this machine's libvirt, with the real operators. See docs/openshift.md.
format: 1
cluster: openshift
require: conformant
pullSecret: ~/openshift_pull.json
openshift:
  release: "4.21"
  controlPlanes: 3
  memory: 40Gi
  subnet: 192.168.125.0
hostedCluster:
  releaseImage: quay.io/openshift-release-dev/ocp-release:4.21.0-x86_64

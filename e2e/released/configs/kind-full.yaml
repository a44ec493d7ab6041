# The whole stack on kind, on a machine with KVM and 64 GiB. See docs/kind.md for what it must provide.
format: 1
cluster: kind
require: conformant
pullSecret: ~/openshift_pull.json
network:
  bridge: hosts
  resolver: 172.18.0.1
  staticPool: {first: 172.18.200.1, last: 172.18.200.10, prefixLength: 16, gateway: 172.18.0.1}
hostedCluster:
  name: hosted
  publishing: node-port
  apiAddress: 172.18.0.2
  ingressAddress: 172.18.200.1
install:
  loadBalancerAddresses: [172.18.255.200-172.18.255.250]
  assisted:
    flow: live-iso
    spec:
      ingress: {className: nginx, assistedServiceHostname: assisted.bootproof.test, imageServiceHostname: images.bootproof.test}
  manifests:
    # What assisted-service and HyperShift take for granted on OpenShift.
    extra:
    - manifest: https://raw.githubusercontent.com/kubernetes/ingress-nginx/main/deploy/static/provider/kind/deploy.yaml
    - manifest: https://raw.githubusercontent.com/openshift/api/6bababe9164ea6c78274fd79c94a3f951f8d5ab2/route/v1/zz_generated.crd-manifests/routes.crd.yaml
    - manifest: https://raw.githubusercontent.com/prometheus-operator/prometheus-operator/main/example/prometheus-operator-crd/monitoring.coreos.com_servicemonitors.yaml
    - manifest: https://raw.githubusercontent.com/prometheus-operator/prometheus-operator/main/example/prometheus-operator-crd/monitoring.coreos.com_prometheusrules.yaml
    - manifest: https://raw.githubusercontent.com/prometheus-operator/prometheus-operator/main/example/prometheus-operator-crd/monitoring.coreos.com_podmonitors.yaml

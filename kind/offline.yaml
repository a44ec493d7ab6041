# bootproof's config for the node image that node-image/build makes. ci/kind uses it.
format: 1
kind:
  image: bootproof/kind-node:v1.34.3
  config: node-image/cluster.yaml
  network: bootproof-offline
install:
  manifests:
    extra: [{manifest: served.yaml}]

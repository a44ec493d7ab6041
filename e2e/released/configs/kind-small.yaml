# Real KubeVirt, CDI and KubeVirtBMC on a small CI runner, with or without KVM. See docs/kind.md.
format: 1
cluster: kind
scenarios: [iso-boot, bmc-power-cycle]
require: partial
jobs: 1
budgetScale: 2

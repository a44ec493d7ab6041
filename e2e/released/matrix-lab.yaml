# bootproof matrix fixtures/matrix-lab.yaml --out matrix
# The lab's models of two KubeVirtBMC releases, in both of assisted-service's flows.
format: 1
axes:
  install.versions.kubevirtbmc: [v0.7.0, v0.11.0]
  install.assisted.flow: [converged, live-iso]
exclude:
  # 0.7 cannot attach an ISO for Metal3, so there the two flows are the same run.
  - {install.versions.kubevirtbmc: v0.7.0, install.assisted.flow: live-iso}

ref:
  as: bootproof-up
  from: bootproof
  commands: bootproof-up-commands.sh
  timeout: 1h30m0s
  # After SIGTERM it removes what it has installed.
  grace_period: 30m0s
  resources:
    requests: {cpu: 200m, memory: 512Mi}
  env:
  - name: BOOTPROOF_CLUSTER
    default: existing
    documentation: Where the cluster comes from. It must outlive this step's pod.
  - name: BOOTPROOF_INSTALL
    default: "true"
    documentation: Whether to install the operators that are missing.
  - name: BOOTPROOF_RECONFIGURE
    default: "true"
    documentation: Whether to change the operators that are there, as virtual media needs it.
  - name: BOOTPROOF_SETTINGS
    default: "format: 1"
    documentation: The text of bootproof's config file, for this step and the next.
  - name: BOOTPROOF_JUNIT_SUITE
    default: lp-interop--bootproof
    documentation: The name of the suite in junit.xml. Sippy imports only the names that it knows.
  documentation: Installs the operators on the test's cluster, and records that in SHARED_DIR.

ref:
  as: bootproof-run
  from: bootproof
  commands: bootproof-run-commands.sh
  timeout: 3h0m0s
  # After SIGTERM it writes the reports and removes its objects.
  grace_period: 30m0s
  resources:
    requests: {cpu: 200m, memory: 512Mi}
  env:
  - name: BOOTPROOF_REQUIRE
    default: conformant
    documentation: The lowest verdict that passes.
  - name: BOOTPROOF_DEADLINE
    default: 150m
    documentation: The limit of the whole run. Keep it far enough below the step's timeout for the clean-up.
  - name: BOOTPROOF_JUNIT_SUITE
    default: lp-interop--bootproof
    documentation: The name of the suite in junit.xml. Sippy imports only the names that it knows.
  documentation: Runs the scenarios on the cluster that SHARED_DIR names, and writes the reports to ARTIFACT_DIR.

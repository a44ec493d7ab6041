ref:
  as: bootproof-down
  from: bootproof
  commands: bootproof-down-commands.sh
  timeout: 1h0m0s
  # The default of 15 s is less than one call to the API may take.
  grace_period: 5m0s
  resources:
    requests: {cpu: 200m, memory: 512Mi}
  documentation: Removes what SHARED_DIR says was created, also after an interrupted step.

workflow:
  as: bootproof
  steps:
    pre:
    - ref: bootproof-up
    test:
    - ref: bootproof-run
    post:
    - ref: bootproof-down
  documentation: |-
    Runs bootproof's core suite on a cluster that the test has claimed. With a cluster that the test installs, put the
    installing steps before bootproof-up and the deprovisioning ones after bootproof-down.

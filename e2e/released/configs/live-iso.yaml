# assisted-service's older flow, which is the only one where there is no OpenShift.
format: 1
install:
  assisted:
    flow: live-iso

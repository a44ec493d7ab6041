# The real openshift/cluster-api-provider-agent in place of its model. See docs/attaching.md.
format: 1
local:
  attach:
    capi-agent:
      processes:
      - name: provider
        command:
        - cluster-api-provider-agent
        - --namespace={namespace}
        - --agent-namespace={agent_namespace}
        - --metrics-bind-address=0
        - --health-probe-bind-address={address}:{port:health}
        ready: http://{address}:{port:health}/readyz

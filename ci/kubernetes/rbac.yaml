# What the core and the extended suite need where the operators and the probe's server are installed. See docs/pipelines.md.
apiVersion: v1
kind: Namespace
metadata:
  name: bootproof-ci
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: bootproof
  namespace: bootproof-ci
---
# RBAC cannot name namespaces by a pattern, so this policy keeps the ClusterRole's writes in those of the runs. Without
# it the account could bind `bootproof-secrets` anywhere, or mount any Secret in a VM.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: bootproof
spec:
  failurePolicy: Fail
  matchConstraints:
    # Every kind that the ClusterRole may write, but the ManagedCluster, whose name config may choose.
    resourceRules:
    - operations: [CREATE, UPDATE, DELETE, CONNECT]
      apiGroups:
      - ""
      - agent-install.openshift.io
      - bmc.kubevirt.io
      - cdi.kubevirt.io
      - hypershift.openshift.io
      - k8s.cni.cncf.io
      - kubevirt.io
      - metal3.io
      - operators.coreos.com
      - rbac.authorization.k8s.io
      apiVersions: [v1, v1beta1, v1alpha1]
      resources:
      - agents
      - baremetalhosts
      - configmaps
      - datavolumes
      - hostedclusters
      - infraenvs
      - installplans
      - namespaces
      - network-attachment-definitions
      - nmstateconfigs
      - nodepools
      - pods/portforward
      - rolebindings
      - roles
      - subscriptions
      - virtualmachinebmcs
      - virtualmachines
    - {operations: [CREATE, UPDATE, DELETE], apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases]}
  matchConditions:
  - name: the-jobs-account
    expression: request.userInfo.username == 'system:serviceaccount:bootproof-ci:bootproof'
  variables:
  - name: place
    expression: "request.resource.resource == 'namespaces' ? request.name : request.namespace"
  - name: isUpgrade
    expression: request.resource.group == 'operators.coreos.com'
  - name: isLease
    expression: request.resource.resource == 'leases' && request.name.matches('^bootproof-bp-[0-9a-f]{6}$')
  - name: upgradeFields
    expression: "['approved', 'channel', 'installPlanApproval']"
  validations:
  # The first name is `probe.namespace`.
  - expression: >-
      variables.isUpgrade || variables.isLease
      || variables.place == 'bootproof' || variables.place.matches('^bp-[0-9a-f]{6}-')
    message: this account may write only in the probe's namespace and in those of its runs
  # Any other field of a Subscription could make an operator run other code.
  - expression: >-
      !variables.isUpgrade || (
        variables.place in ['openshift-cnv', 'kubevirt-hyperconverged', 'multicluster-engine']
        && oldObject.spec.all(key, key in variables.upgradeFields || key in object.spec)
        && object.spec.all(key, key in variables.upgradeFields
          || (key in oldObject.spec && object.spec[key] == oldObject.spec[key])))
    message: this account may change only the channel and the approvals of CNV and MCE
  # A label could make an administrator's `bootproof sweep` take the operator for a run's, and remove it.
  - expression: "!variables.isUpgrade || object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({})"
    message: this account may not change the labels of an operator's objects
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: bootproof
spec:
  policyName: bootproof
  validationActions: [Deny]
---
# Never bound cluster-wide. A run binds it in each namespace that it makes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bootproof-secrets
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch]
---
# A run's namespaces are named after its id, and the operators' are found at run time, so no Role can name them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bootproof
rules:
# What a run makes. A server-side apply of a new object takes both `create` and `patch`.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  resourceNames: [bootproof-secrets]
  verbs: [create, patch]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [bootproof-secrets]
  verbs: [bind]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [ingress-ca]
  verbs: [create, patch]
- apiGroups: [kubevirt.io]
  resources: [virtualmachines]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [subresources.kubevirt.io]
  resources: [virtualmachines/start]
  verbs: [update]
- apiGroups: [cdi.kubevirt.io]
  resources: [datavolumes]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [bmc.kubevirt.io]
  resources: [virtualmachinebmcs]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [metal3.io]
  resources: [baremetalhosts]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [agent-install.openshift.io]
  resources: [infraenvs]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [hypershift.openshift.io]
  resources: [hostedclusters]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [hypershift.openshift.io]
  resources: [nodepools]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclusters]
  verbs: [list, watch, delete]
# For `network.bridge` and `network.staticPool`.
- apiGroups: [k8s.cni.cncf.io]
  resources: [network-attachment-definitions]
  resourceNames: [hosts]
  verbs: [create, patch]
- apiGroups: [agent-install.openshift.io]
  resources: [nmstateconfigs]
  verbs: [create, patch]
# The agent provider's Role. The account must hold each verb on Agents that it grants there.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles]
  resourceNames: [capi-provider-role]
  verbs: [create, patch]
- apiGroups: [agent-install.openshift.io]
  resources: [agents]
  verbs: [get, list, watch, create, update, patch, delete]
# For `operator-upgrade`. Remove `patch` if the Job is never to upgrade an operator.
- apiGroups: [operators.coreos.com]
  resources: [installplans, subscriptions]
  verbs: [get, list, watch, patch]
- apiGroups: [packages.operators.coreos.com]
  resources: [packagemanifests]
  verbs: [list]
# Redfish goes through a port-forward. Its WebSocket is a `get`, which newer API servers also check as `create`.
- apiGroups: [""]
  resources: [pods/portforward]
  verbs: [get, create]
# Consoles, and the evidence of a failure.
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
# Off OpenShift, the authority of the discovery ISO's URL.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [assisted-service-ingress]
  verbs: [get]
# What a run only observes. Add `get` for each kind under `virtHealth.conditions`.
- {apiGroups: [""], resources: [configmaps], verbs: [get, list]}
- apiGroups: [""]
  resources: [events, nodes, persistentvolumeclaims, persistentvolumes, pods, services]
  verbs: [list, watch]
- {apiGroups: [agent-install.openshift.io], resources: [agentserviceconfigs], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
- {apiGroups: [capi-provider.agent-install.openshift.io], resources: [agentmachines], verbs: [list, watch]}
- {apiGroups: [cdi.kubevirt.io], resources: [cdiconfigs, cdis], verbs: [list, watch]}
- {apiGroups: [cdi.kubevirt.io], resources: [storageprofiles], verbs: [list]}
- {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list, watch]}
- {apiGroups: [config.openshift.io], resources: [clusteroperators], verbs: [get, list]}
- {apiGroups: [config.openshift.io], resources: [imagedigestmirrorsets, imagetagmirrorsets], verbs: [list]}
- {apiGroups: [extensions.hive.openshift.io], resources: [agentclusterinstalls], verbs: [list, watch]}
- {apiGroups: [hco.kubevirt.io], resources: [hyperconvergeds], verbs: [list, watch]}
- {apiGroups: [hive.openshift.io], resources: [clusterdeployments], verbs: [list, watch]}
- {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [kubevirtclusters], verbs: [list]}
- {apiGroups: [kubevirt.io], resources: [kubevirts], verbs: [list, watch]}
- {apiGroups: [kubevirt.io], resources: [virtualmachineinstances], verbs: [get, list, watch]}
- {apiGroups: [metal3.io], resources: [preprovisioningimages], verbs: [list, watch]}
- {apiGroups: [metal3.io], resources: [provisionings], verbs: [list]}
- {apiGroups: [metallb.io], resources: [ipaddresspools], verbs: [list]}
- {apiGroups: [multicluster.openshift.io], resources: [multiclusterengines], verbs: [list, watch]}
- {apiGroups: [operator.openshift.io], resources: [imagecontentsourcepolicies], verbs: [list]}
- {apiGroups: [operator.openshift.io], resources: [ingresscontrollers], verbs: [get, list]}
- {apiGroups: [operators.coreos.com], resources: [clusterserviceversions], verbs: [list, watch]}
- {apiGroups: [route.openshift.io], resources: [routes], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bootproof
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bootproof}
subjects:
- {kind: ServiceAccount, name: bootproof, namespace: bootproof-ci}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bootproof
  # This is `probe.namespace`.
  namespace: bootproof
rules:
- apiGroups: [""]
  resources: [services]
  resourceNames: [probe]
  verbs: [get]
- apiGroups: [subresources.kubevirt.io]
  resources: [virtualmachines/restart, virtualmachineinstances/reset]
  verbs: [update]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch, delete]
# The claims on static addresses.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch, create, delete]
# The check for leftovers lists every kind that bootproof knows. These are the rest.
- {apiGroups: [agent-install.openshift.io], resources: [nmstateconfigs], verbs: [list]}
- {apiGroups: [capi-provider.agent-install.openshift.io], resources: [agentclusters], verbs: [list]}
- {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [list]}
- {apiGroups: [hypershift.openshift.io], resources: [hostedcontrolplanes], verbs: [list]}
- {apiGroups: [k8s.cni.cncf.io], resources: [network-attachment-definitions], verbs: [list]}
- {apiGroups: [operators.coreos.com], resources: [catalogsources, operatorgroups], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bootproof
  namespace: bootproof
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bootproof}
subjects:
- {kind: ServiceAccount, name: bootproof, namespace: bootproof-ci}
---
# Each run's Lease, which shows `bootproof sweep` that the run is alive, and carries its undo record.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bootproof
  namespace: default
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bootproof
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bootproof}
subjects:
- {kind: ServiceAccount, name: bootproof, namespace: bootproof-ci}
---
# The cluster's pull secret. Off OpenShift, or with `pullSecret` in config, leave out these last two objects.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bootproof
  namespace: openshift-config
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [pull-secret]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bootproof
  namespace: openshift-config
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bootproof}
subjects:
- {kind: ServiceAccount, name: bootproof, namespace: bootproof-ci}

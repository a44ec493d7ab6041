# kubeadm probes /livez and /readyz, which etcd 3.4 does not serve.
spec:
  containers:
    - name: etcd
      livenessProbe: { httpGet: { path: /health } }
      readinessProbe: { httpGet: { path: /health } }
      startupProbe: { httpGet: { path: /health } }

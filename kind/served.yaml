# A Deployment that really runs on the offline node. ci/kind installs it as a bundle, and reads its log and its port.
apiVersion: v1
kind: ConfigMap
metadata: {name: served, namespace: default}
binaryData:
  hello: aGVsbG8=
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: served, namespace: default}
spec:
  selector:
    matchLabels: {app: served}
  template:
    metadata:
      # With the second label a local lab, which runs no containers, can stand in for it.
      labels: {app: served, app.kubernetes.io/name: bootproof-probe}
    spec:
      containers:
      - name: httpd
        image: bootproof.invalid/busybox:local
        command: [sh, -c, 'echo serving && exec httpd -f -p 8080 -h /www']
        env: [{name: PAD_TO_BYTES, value: "0"}]
        ports: [{name: http, containerPort: 8080}]
        readinessProbe: {tcpSocket: {port: http}, periodSeconds: 1}
        volumeMounts: [{name: www, mountPath: /www}]
      volumes: [{name: www, configMap: {name: served}}]

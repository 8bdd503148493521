# Three servers that stay, for workers with GRADWIRE_JOIN=servers-0.servers:7100. The key is as in
# job.yaml. The label with a pod's index needs Kubernetes 1.28. For a job that outlives any pod, put
# `set -- --store etcd://HOST:2379 --replicas 2` in place of the line with --join.
apiVersion: v1
kind: Service
metadata:
  name: servers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: servers }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: servers
spec:
  serviceName: servers
  replicas: 3
  selector:
    matchLabels: { app: servers }
  template:
    metadata:
      labels: { app: servers }
    spec:
      enableServiceLinks: false
      containers:
        - name: server
          image: gradwire
          command: [sh, -c]
          args:
            - |
              [ "$INDEX" = 0 ] || set -- --join servers-0.servers:7100
              exec gradwire serve --listen 0.0.0.0:7100 --metrics 0.0.0.0:9100 "$@"
          env:
            - name: INDEX
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            - name: GRADWIRE_KEY
              valueFrom:
                secretKeyRef: { name: gradwire, key: key }
          readinessProbe:
            httpGet: { path: /health, port: 9100 }

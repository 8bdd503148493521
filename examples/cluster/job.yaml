# Two servers and four workers, which end together. First make the key:
#   gradwire keygen key && kubectl create secret generic gradwire --from-file=key
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { job-name: train }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 6
  parallelism: 6
  backoffLimit: 0
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      # Or a service named "gradwire" would set GRADWIRE_PORT.
      enableServiceLinks: false
      containers:
        - name: train
          image: gradwire
          args: [serve, --servers, "2", --, fit_line]
          env:
            - { name: WORLD_SIZE, value: "6" }
            - { name: MASTER_ADDR, value: train-0.train }
            - { name: GRADWIRE_START_MS, value: "600000" }
            - name: GRADWIRE_KEY
              valueFrom:
                secretKeyRef: { name: gradwire, key: key }

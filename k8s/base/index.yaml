# Pod n holds shard n modulo SHARDS.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: index}
spec:
  serviceName: index
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: index}
  template:
    metadata:
      labels: {app.kubernetes.io/name: index}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: index}}
      initContainers:
        - {name: wait, image: plmsearch-gateway}
      containers:
        - name: main
          image: plmsearch-index
          args: [index, --shard=$(POD)/$(SHARDS)]
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
          resources:
            requests: {cpu: 500m, memory: 3Gi}
            limits: {cpu: "2", memory: 4Gi}  # after an addition it holds two revisions of its shard
---
apiVersion: v1
kind: Service
metadata:
  name: index
  labels: {app.kubernetes.io/name: index, plmsearch/metrics: "true"}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: index}
  ports:
    - {name: grpc, port: 7400, appProtocol: grpc}
    - {name: metrics, port: 7500}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: index}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: index}

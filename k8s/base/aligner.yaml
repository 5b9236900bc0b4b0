# It requests its working memory. The rest, up to its limit, is page cache for the database's codes.
apiVersion: apps/v1
kind: Deployment
metadata: {name: aligner}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: aligner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: aligner}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: aligner}}
      initContainers:
        - {name: wait, image: plmsearch-gateway}
      containers:
        - name: main
          image: plmsearch-aligner
          args: [aligner]
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "8", memory: 16Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: aligner
  labels: {app.kubernetes.io/name: aligner, plmsearch/metrics: "true"}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: aligner}
  ports:
    - {name: grpc, port: 7400, appProtocol: grpc}
    - {name: metrics, port: 7500}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: aligner}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: aligner}

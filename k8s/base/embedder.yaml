apiVersion: apps/v1
kind: Deployment
metadata: {name: embedder}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: embedder}
  template:
    metadata:
      labels: {app.kubernetes.io/name: embedder}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: embedder}}
      initContainers:
        - {name: wait, image: plmsearch-gateway}
      containers:
        - name: main
          image: plmsearch-embedder
          args: [embedder]
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "8", memory: 4Gi}
      volumes:
        - {name: models, persistentVolumeClaim: {claimName: models, readOnly: true}}
---
apiVersion: v1
kind: Service
metadata:
  name: embedder
  labels: {app.kubernetes.io/name: embedder, plmsearch/metrics: "true"}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: embedder}
  ports:
    - {name: grpc, port: 7400, appProtocol: grpc}
    - {name: metrics, port: 7500}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: embedder}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: embedder}

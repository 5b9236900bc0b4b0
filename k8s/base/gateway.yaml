apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gateway}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: gateway}}
      initContainers:
        - {name: wait, image: plmsearch-gateway}
      containers:
        - name: main
          image: plmsearch-gateway
          args:
            - gateway
            - --tokens=/secrets/tokens/tokens
            - --embedder=embedder:7400
            - --index=index:7400
            - --aligner=aligner:7400
          volumeMounts:
            - {name: tokens, mountPath: /secrets/tokens, readOnly: true}
          resources:
            requests: {cpu: 500m, memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
      volumes:
        - {name: tokens, secret: {secretName: plmsearch-tokens, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
  labels: {app.kubernetes.io/name: gateway, plmsearch/metrics: "true"}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: gateway}
  ports:
    - {name: grpc, port: 7400, appProtocol: grpc}
    - {name: metrics, port: 7500}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: gateway}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: gateway}
---
# One address for callers outside the cluster, once its type is LoadBalancer.
apiVersion: v1
kind: Service
metadata: {name: plmsearch}
spec:
  selector: {app.kubernetes.io/name: gateway}
  ports:
    - {name: grpc, port: 7400, appProtocol: grpc}

apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: gateway}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: gateway}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: AverageValue, averageValue: 700m}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: aligner}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: aligner}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: AverageValue, averageValue: "2"}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: embedder}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: embedder}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: AverageValue, averageValue: "2"}}

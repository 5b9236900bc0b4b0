# CPU use says little of a GPU. This needs an adapter that serves Prometheus's metrics; without one, it stays at two.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: embedder, namespace: plmsearch}
spec:
  maxReplicas: 4
  metrics:
    - type: Pods
      pods:
        metric: {name: plmsearch_embedder_queued_tokens}
        target: {type: AverageValue, averageValue: 100k}

# List it after `replicated`. CPU use says little of a GPU, so this scales the embedders by their queue.
# It needs an adapter that serves Prometheus's metrics; without one, they stay at two.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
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

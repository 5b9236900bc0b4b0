# Two replicas of every service and shard, so that none is missed, and more as the load grows.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: plmsearch
resources:
  - autoscalers.yaml
replicas:
  - {name: index, count: 4}  # two for each shard

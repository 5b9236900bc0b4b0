apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
images:
  - {name: plmsearch-embedder, newName: plmsearch-embedder-cuda}
patches:
  - path: gpu.yaml
    target: {kind: Deployment|Job, name: embedder|build}
  - path: autoscaler.yaml

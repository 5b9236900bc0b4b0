# One GPU is enough. A pod holds its GPU even while it waits, so the embedder's own pod builds the database.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
images:
  - {name: plmsearch-embedder, newName: plmsearch-embedder-cuda}
patches:
  - path: embedder.yaml
  - patch: |
      $patch: delete
      apiVersion: batch/v1
      kind: Job
      metadata: {name: build, namespace: plmsearch}

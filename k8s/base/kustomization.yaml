# One replica of everything. The requests leave room for the build on one node, as a pod holds them while it waits.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: plmsearch
labels:
  - pairs: {app.kubernetes.io/part-of: plmsearch}
    includeTemplates: true
resources:
  - namespace.yaml
  - volumes.yaml
  - jobs.yaml
  - embedder.yaml
  - index.yaml
  - aligner.yaml
  - gateway.yaml
  - network-policies.yaml
patches:
  - path: every-pod.yaml
    target: {kind: Deployment|StatefulSet|Job}
  - path: every-service.yaml
    target: {kind: Deployment|StatefulSet}
configMapGenerator:
  - name: settings
    literals:
      - FASTA=/databases/proteins.fasta
      - DATABASE=/databases/proteins
      - MODEL=esm2-150m
      - SHARDS=2  # also the build Job's completions, and the index's replicas

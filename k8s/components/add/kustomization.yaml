# Adds /databases/new.fasta to the database. The served embedders do the work, so it needs no GPU of its own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: plmsearch
resources:
  - job.yaml

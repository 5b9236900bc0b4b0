# Needs the Prometheus Operator, and for the dashboard Grafana's sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: plmsearch
resources:
  - scraping.yaml
  - alerts.yaml
configMapGenerator:
  - name: dashboard
    files: [plmsearch.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}

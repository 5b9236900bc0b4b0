apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: plmsearch
  labels: {release: kube-prometheus-stack}  # the chart ignores what lacks its Helm release's name
spec:
  selector:
    matchLabels: {plmsearch/metrics: "true"}
  endpoints:
    - {port: metrics, interval: 15s}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: from-prometheus}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: 7500}]

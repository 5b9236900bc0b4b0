apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# Anyone may reach the gateway, which asks for a token.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: gateway}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: gateway}}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7400}]
  egress:
    - to: [{podSelector: {matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [embedder, index, aligner]}]}}]
      ports: [{port: 7400}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: from-gateway}
spec:
  podSelector: {matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [embedder, index, aligner]}]}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: gateway}}}]
      ports: [{port: 7400}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: name-server}
spec:
  podSelector: {matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [gateway, download]}]}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
# The only pod that reaches the internet. It sees no sequence and no secret.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: model-hub}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: download}}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}]

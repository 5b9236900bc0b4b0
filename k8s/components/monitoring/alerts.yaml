# docs/kubernetes.md says what to do about each.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: plmsearch
  labels: {release: kube-prometheus-stack}  # the chart ignores what lacks its Helm release's name
spec:
  groups:
    - name: plmsearch
      rules:
        - alert: PlmsearchNoGateway
          expr: absent(plmsearch_gateway_queries_total)
          for: 5m
          labels: {severity: critical}
          annotations: {summary: No gateway is running.}
        - alert: PlmsearchNoReplica
          expr: max by (peer) (plmsearch_gateway_replicas_up) == 0
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "No {{ $labels.peer }} answers, at least for one shard."}
        - alert: PlmsearchLastReplica
          expr: >-
            min by (peer) (plmsearch_gateway_replicas_up) == 1
            and max by (peer) (max_over_time(plmsearch_gateway_replicas_up[1d])) > 1
          for: 30m
          labels: {severity: warning}
          annotations: {summary: "Only one {{ $labels.peer }} answers, at least for one shard."}
        - alert: PlmsearchErrors
          expr: >-
            sum(rate(plmsearch_rpc_calls_total{grpc_service="GatewayService", grpc_code=~"INTERNAL|UNAVAILABLE"}[5m]))
            / sum(rate(plmsearch_rpc_calls_total{grpc_service="GatewayService"}[5m])) > 0.02
          for: 10m
          labels: {severity: critical}
          annotations: {summary: Over 2% of calls fail through no fault of the caller.}
        - alert: PlmsearchOverloaded
          expr: sum by (grpc_service) (rate(plmsearch_rpc_calls_total{grpc_code="RESOURCE_EXHAUSTED"}[5m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "{{ $labels.grpc_service }} keeps refusing calls."}
        - alert: PlmsearchEmbedderBacklog
          expr: sum(plmsearch_embedder_queued_tokens) > 120 * sum(rate(plmsearch_embedder_residues_total[5m]))
          for: 15m
          labels: {severity: warning}
          annotations: {summary: The embedders have over two minutes of work waiting.}

apiVersion: apps/v1
kind: Deployment
metadata: {name: embedder, namespace: plmsearch}
spec:
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}  # a new pod takes the GPU of an old one
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      initContainers:
        - name: wait
          image: plmsearch-embedder
          # With several replicas, one builds, and the others are refused until the database opens.
          command:
            - sh
            - -c
            - |
              until plmsearch db info "$DATABASE"; do
                ls "$FASTA" && HF_HUB_OFFLINE=1 plmsearch createdb "$FASTA" "$DATABASE" --model "$MODEL" --shards "$SHARDS" || sleep 10
              done
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {cpu: "8", memory: 8Gi, nvidia.com/gpu: 1}
          volumeMounts:
            - {name: databases, mountPath: /databases, readOnly: false}
            - {name: models, mountPath: /models, readOnly: true}
      containers:
        - name: main
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {cpu: "8", memory: 8Gi, nvidia.com/gpu: 1}
      volumes:
        - {name: databases, persistentVolumeClaim: {claimName: databases, readOnly: false}}

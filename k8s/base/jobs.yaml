# Both do nothing if their work is done, so applying them again is safe.
apiVersion: batch/v1
kind: Job
metadata: {name: download}
spec:
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels: {app.kubernetes.io/name: download}
    spec:
      restartPolicy: OnFailure
      initContainers:
        - name: wait
          image: plmsearch-gateway
          command: [test, -w, /models]
          volumeMounts:
            - {name: models, mountPath: /models}
      containers:
        - name: main
          image: plmsearch-gateway
          command: [plmsearch, model, download, /models, --model=$(MODEL)]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: models, mountPath: /models}
      volumes:
        - {name: models, persistentVolumeClaim: {claimName: models}}
---
# Each pod builds one shard, and the last to finish seals the database. One that is killed carries on.
apiVersion: batch/v1
kind: Job
metadata: {name: build}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 1
  backoffLimit: 20
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels: {app.kubernetes.io/name: build}
    spec:
      restartPolicy: OnFailure
      initContainers:
        - name: wait
          image: plmsearch-gateway
          command:
            - sh
            - -c
            - until ls "$FASTA" && HF_HUB_OFFLINE=1 plmsearch model download /models --model "$MODEL"; do sleep 10; done
          volumeMounts:
            - {name: databases, mountPath: /databases}
            - {name: models, mountPath: /models, readOnly: true}
      containers:
        - name: main
          image: plmsearch-embedder
          # A finished database is left alone, even if this release would build it with another model.
          command:
            - sh
            - -c
            - plmsearch db info "$DATABASE" || exec plmsearch createdb "$FASTA" "$DATABASE" --model "$MODEL" --shards "$SHARDS" --shard "$SHARD"
          env:
            - name: SHARD
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "8", memory: 6Gi}
          volumeMounts:
            - {name: databases, mountPath: /databases}
            - {name: models, mountPath: /models, readOnly: true}
      volumes:
        - {name: databases, persistentVolumeClaim: {claimName: databases}}
        - {name: models, persistentVolumeClaim: {claimName: models, readOnly: true}}

# A pod to copy files onto the volumes with. See docs/kubernetes.md.
apiVersion: v1
kind: Pod
metadata: {name: upload, namespace: plmsearch}
spec:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: main
      image: debian:stable-slim
      command: [sleep, infinity]
      resources:
        requests: {cpu: 100m, memory: 128Mi}
        limits: {memory: 512Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: databases, mountPath: /databases}
        - {name: models, mountPath: /models}
  volumes:
    - {name: databases, persistentVolumeClaim: {claimName: databases}}
    - {name: models, persistentVolumeClaim: {claimName: models}}

# A patch. Every pod has a container named wait, which ends when its inputs are there, and one named main.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: wait
          envFrom: [{configMapRef: {name: settings}}]
          env:
            - {name: PLMSEARCH_MODELS, value: /models}
            - {name: XDG_CACHE_HOME, value: /tmp/cache}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: main
          envFrom: [{configMapRef: {name: settings}}]
          env:
            - {name: PLMSEARCH_MODELS, value: /models}
            - {name: XDG_CACHE_HOME, value: /tmp/cache}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}

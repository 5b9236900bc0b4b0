apiVersion: batch/v1
kind: Job
metadata: {name: add}
spec:
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels: {app.kubernetes.io/name: add}
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          image: plmsearch-index
          command:
            - plmsearch
            - db
            - add
            - $(DATABASE)
            - /databases/new.fasta
            - --server=gateway:7400
            - --ca=/secrets/tls/ca.crt
            - --token-file=/secrets/tokens/tokens
          envFrom: [{configMapRef: {name: settings}}]
          env:
            - {name: XDG_CACHE_HOME, value: /tmp/cache}
          resources:
            requests: {cpu: 500m, memory: 3Gi}
            limits: {cpu: "8", memory: 6Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: databases, mountPath: /databases}
            - {name: authority, mountPath: /secrets/tls, readOnly: true}
            - {name: tokens, mountPath: /secrets/tokens, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: databases, persistentVolumeClaim: {claimName: databases}}
        - {name: authority, secret: {secretName: plmsearch-tls, items: [{key: ca.crt, path: ca.crt}]}}
        - {name: tokens, secret: {secretName: plmsearch-tokens, defaultMode: 0440}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: add}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: add}}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/name: gateway}}}]
      ports: [{port: 7400}]

# A patch. Each service adds its name and its own options to this command.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 40  # 10 to leave the name server, and 25 to drain
      initContainers:
        - name: wait
          command: [sh, -c, 'until plmsearch db info "$DATABASE"; do sleep 10; done']
          volumeMounts:
            - {name: databases, mountPath: /databases, readOnly: true}
      containers:
        - name: main
          command:
            - plmsearch
            - serve
            - --db=$(DATABASE)
            - --listen=0.0.0.0:7400
            - --metrics-listen=0.0.0.0:7500
            - --health-listen=0.0.0.0:7600
            - --tls-cert=/secrets/tls/tls.crt
            - --tls-key=/secrets/tls/tls.key
            - --tls-ca=/secrets/tls/ca.crt
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: metrics, containerPort: 7500}
            - {name: health, containerPort: 7600}
          startupProbe: {grpc: {port: 7600}, periodSeconds: 5, timeoutSeconds: 3, failureThreshold: 180}
          readinessProbe: {grpc: {port: 7600}, periodSeconds: 5, timeoutSeconds: 3}
          livenessProbe: {grpc: {port: 7600, service: liveness}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
          lifecycle: {preStop: {sleep: {seconds: 10}}}
          volumeMounts:
            - {name: databases, mountPath: /databases, readOnly: true}
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
      volumes:
        - {name: databases, persistentVolumeClaim: {claimName: databases, readOnly: true}}
        - {name: tls, secret: {secretName: plmsearch-tls, defaultMode: 0440}}

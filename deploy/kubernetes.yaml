# `strands serve` on Kubernetes. These manifests have not been applied to a cluster: see docs/deploy.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  # On EKS, give it a role with access to the bucket. Elsewhere, put AWS keys in the secret.
  name: strands
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: strands
spec:
  replicas: 2
  selector:
    matchLabels:
      app: strands
  template:
    metadata:
      labels:
        app: strands
    spec:
      serviceAccountName: strands
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The preStop pause, the drain of 25 s, and 5 s for cancelled turns to be saved.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: strands
          image: strands-rs:0.1.0
          # The bucket holds all that replicas share.
          args:
            - --set=session.dir=s3://YOUR-BUCKET/sessions
            - --set=memory.dir=s3://YOUR-BUCKET/memory
          envFrom:
            # STRANDS_SERVE_TOKEN and the provider's key.
            - secretRef:
                name: strands
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet: {path: /ping, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /ping, port: http}
            failureThreshold: 6
          lifecycle:
            # Lets the Service stop sending requests before the server refuses them.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /home/agent/.strands}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: state
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: strands
spec:
  selector:
    app: strands
  ports:
    - {name: http, port: 80, targetPort: http}

# What holdfast install applies beside the CRDs. The image has to be replaced with one of your own; see docs/install.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdfast
  namespace: flux-system
  labels:
    app.kubernetes.io/name: holdfast
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast
  labels:
    app.kubernetes.io/name: holdfast
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
  - kind: ServiceAccount
    name: holdfast
    namespace: flux-system
---
# Artifacts and events need no login, so only this namespace may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: holdfast
  namespace: flux-system
  labels:
    app.kubernetes.io/name: holdfast
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: holdfast
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
    - from:
        - namespaceSelector: {}
      ports:
        - port: 8080
    - ports:
        - port: 9292
---
# It has no selector, since a standby has no artifacts. The leader writes the endpoint.
apiVersion: v1
kind: Service
metadata:
  name: holdfast
  namespace: flux-system
  labels:
    app.kubernetes.io/name: holdfast
spec:
  ports:
    - name: http
      port: 80
      targetPort: 9090
---
apiVersion: v1
kind: Service
metadata:
  name: holdfast-webhooks
  namespace: flux-system
  labels:
    app.kubernetes.io/name: holdfast
spec:
  ports:
    - name: http
      port: 80
      targetPort: 9292
---
apiVersion: apps/v1
kind: Deployment
metadata:
  # Flux's dashboards look for pods with -controller- in their names.
  name: holdfast-controller
  namespace: flux-system
  labels:
    app.kubernetes.io/name: holdfast
    # flux check and flux logs look for this.
    app.kubernetes.io/part-of: flux
spec:
  replicas: 1
  selector:
    matchLabels:
      app: holdfast
  template:
    metadata:
      labels:
        app: holdfast
        app.kubernetes.io/name: holdfast
    spec:
      serviceAccountName: holdfast
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: holdfast
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: manager
          image: holdfast:unset
          args: [run, --namespace=$(POD_NAMESPACE), --pod-ip=$(POD_IP), --cache-dir=/tmp/holdfast, '--webhook-listen=:9292']
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - name: http-prom
              containerPort: 8080
            - name: http
              containerPort: 9090
            - name: http-webhook
              containerPort: 9292
          livenessProbe:
            httpGet:
              path: /healthz
              port: http-prom
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http-prom
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
            limits:
              memory: 4Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}

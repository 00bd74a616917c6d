# For the Prometheus operator. Change the namespace if Holdfast is installed in another.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: holdfast
  namespace: flux-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
  podMetricsEndpoints:
    - port: http-prom

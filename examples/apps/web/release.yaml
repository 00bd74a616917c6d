apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: web
  namespace: demo
spec:
  interval: 1h
  chart:
    spec:
      chart: ./charts/web
      # Release an edit to the chart even if its version stays the same.
      reconcileStrategy: Revision
      sourceRef:
        kind: GitRepository
        name: flux-system
        namespace: flux-system
  values:
    replicas: 2
    # In the sandbox, an image with "broken" in its name cannot be pulled.
    image: example.test/web:1.0.0

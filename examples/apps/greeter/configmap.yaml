apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter
  namespace: demo
data:
  GREETING: Hello from Git

apiVersion: v1
kind: Service
metadata:
  name: greeter
  namespace: demo
spec:
  selector:
    app: greeter
  ports:
    - port: 80
      targetPort: http

apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
  namespace: demo
spec:
  replicas: 1
  selector:
    matchLabels:
      app: greeter
  template:
    metadata:
      labels:
        app: greeter
    spec:
      containers:
        - name: greeter
          image: example.test/greeter:1.0.0
          envFrom:
            - configMapRef:
                name: greeter
          ports:
            - name: http
              containerPort: 8080

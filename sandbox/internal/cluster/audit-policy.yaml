# Every request, except the cluster's own. The RequestReceived stage is written
# before a request is served, so whatever has had an effect is in the log.
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - level: None
    users: [system:apiserver, system:sandbox]
  - level: Metadata

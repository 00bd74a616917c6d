# Nothing runs behind a Service. Calls to one (webhooks, aggregated APIs) go to
# a socket that does not exist, so they fail at once and never reach whatever
# has that address on the real network. Webhooks with a URL are not affected.
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection:
      proxyProtocol: HTTPConnect
      transport:
        uds:
          udsName: /dev/null/the-sandbox-runs-no-containers

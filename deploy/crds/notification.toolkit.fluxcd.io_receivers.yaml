---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
    kustomize.toolkit.fluxcd.io/substitute: disabled
  name: receivers.notification.toolkit.fluxcd.io
spec:
  group: notification.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-notifications
    kind: Receiver
    listKind: ReceiverList
    plural: receivers
    singular: receiver
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              events:
                items:
                  type: string
                type: array
              interval:
                default: 10m
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              oidcProviders:
                items:
                  properties:
                    audience:
                      type: string
                    issuerURL:
                      pattern: ^https?://
                      type: string
                    validations:
                      items:
                        properties:
                          expression:
                            type: string
                          message:
                            type: string
                        required:
                        - expression
                        - message
                        type: object
                      minItems: 1
                      type: array
                    variables:
                      items:
                        properties:
                          expression:
                            type: string
                          name:
                            type: string
                        required:
                        - expression
                        - name
                        type: object
                      type: array
                  required:
                  - issuerURL
                  - validations
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - issuerURL
                x-kubernetes-list-type: map
              resourceFilter:
                type: string
              resources:
                items:
                  properties:
                    apiVersion:
                      type: string
                    filter:
                      type: string
                    kind:
                      enum:
                      - Bucket
                      - GitRepository
                      - Kustomization
                      - HelmRelease
                      - HelmChart
                      - HelmRepository
                      - ImageRepository
                      - ImagePolicy
                      - ImageUpdateAutomation
                      - OCIRepository
                      - ArtifactGenerator
                      - ExternalArtifact
                      type: string
                    matchLabels:
                      additionalProperties:
                        type: string
                      type: object
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              secretRef:
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
              suspend:
                type: boolean
              type:
                enum:
                - generic
                - generic-hmac
                - generic-oidc
                - github
                - gitlab
                - bitbucket
                - harbor
                - dockerhub
                - quay
                - gcr
                - nexus
                - acr
                - cdevents
                type: string
            required:
            - resources
            - type
            type: object
            x-kubernetes-validations:
            - message: generic-oidc receivers must define at least one oidcProvider
              rule: self.type != 'generic-oidc' || (has(self.oidcProviders) && size(self.oidcProviders)
                > 0)
            - message: oidcProviders can only be set when type is generic-oidc
              rule: self.type == 'generic-oidc' || !has(self.oidcProviders) || size(self.oidcProviders)
                == 0
            - message: secretRef cannot be set when type is generic-oidc
              rule: self.type != 'generic-oidc' || !has(self.secretRef)
            - message: secretRef is required when type is not generic-oidc
              rule: self.type == 'generic-oidc' || has(self.secretRef)
          status:
            default:
              observedGeneration: -1
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastHandledReconcileAt:
                type: string
              observedGeneration:
                format: int64
                type: integer
              webhookPath:
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}

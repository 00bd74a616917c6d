---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
    kustomize.toolkit.fluxcd.io/substitute: disabled
  name: imagepolicies.image.toolkit.fluxcd.io
spec:
  group: image.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-images
    kind: ImagePolicy
    listKind: ImagePolicyList
    plural: imagepolicies
    shortNames:
    - imgpol
    - imagepol
    singular: imagepolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.latestRef.name
      name: Image
      type: string
    - jsonPath: .status.latestRef.tag
      name: Tag
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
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
              digestReflectionPolicy:
                default: Never
                enum:
                - Always
                - IfNotPresent
                - Never
                type: string
              filterTags:
                properties:
                  extract:
                    type: string
                  pattern:
                    type: string
                type: object
              imageRepositoryRef:
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                required:
                - name
                type: object
              interval:
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              policy:
                properties:
                  alphabetical:
                    properties:
                      order:
                        default: asc
                        enum:
                        - asc
                        - desc
                        type: string
                    type: object
                  numerical:
                    properties:
                      order:
                        default: asc
                        enum:
                        - asc
                        - desc
                        type: string
                    type: object
                  semver:
                    properties:
                      range:
                        type: string
                    required:
                    - range
                    type: object
                type: object
              suspend:
                type: boolean
            required:
            - imageRepositoryRef
            - policy
            type: object
            x-kubernetes-validations:
            - message: spec.interval is only accepted when spec.digestReflectionPolicy
                is set to 'Always'
              rule: '!has(self.interval) || (has(self.digestReflectionPolicy) && self.digestReflectionPolicy
                == ''Always'')'
            - message: spec.interval must be set when spec.digestReflectionPolicy
                is set to 'Always'
              rule: has(self.interval) || !has(self.digestReflectionPolicy) || self.digestReflectionPolicy
                != 'Always'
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
              latestRef:
                properties:
                  digest:
                    type: string
                  name:
                    type: string
                  tag:
                    type: string
                required:
                - name
                - tag
                type: object
              observedGeneration:
                format: int64
                type: integer
              observedPreviousRef:
                properties:
                  digest:
                    type: string
                  name:
                    type: string
                  tag:
                    type: string
                required:
                - name
                - tag
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}

apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
secretGenerator:
- name: generated
  envs: [app.env]
  files: [key.bin, config.json, app.ini]
  options: {disableNameSuffixHash: true}

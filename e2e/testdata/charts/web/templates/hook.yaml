{{- if .Values.hooks }}
apiVersion: batch/v1
kind: Job
metadata:
  generateName: {{ .Release.Name }}-hook-
  labels: {hook: {{ ternary "install" "upgrade" .Release.IsInstall }}}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: hook-failed
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: hook, image: example.test/hook:1}]
{{- end }}

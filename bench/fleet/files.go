package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const namespace = "fleet"

func deployment(name string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata:
  name: %[1]s
spec:
  replicas: 2
  selector:
    matchLabels:
      app: %[1]s
  template:
    metadata:
      labels:
        app: %[1]s
    spec:
      containers:
        - name: app
          image: example.test/app:1
          ports:
            - containerPort: 8080
`, name)
}

func service(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata:\n  name: %[1]s\nspec:\n  selector:\n    app: %[1]s\n  ports:\n    - port: 80\n      targetPort: 8080\n", name)
}

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  key: %s\n", name, value)
}

func appName(i int) string { return fmt.Sprint("app-", i) }

// appFiles returns the ten objects of one Kustomization, by file name.
func appFiles(name, value string) map[string]string {
	files := map[string]string{
		"deployment.yaml": deployment(name), "service.yaml": service(name),
		"account.yaml": "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: " + name + "\n",
	}
	for i := range 7 {
		files[fmt.Sprintf("config-%d.yaml", i)] = configMap(fmt.Sprintf("%s-%d", name, i), value)
	}
	return files
}

func (r *run) write(name, text string) error {
	path := filepath.Join(r.repo.Dir, name)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
}

func (r *run) writeFolder(folder string, files map[string]string) (err error) {
	var list strings.Builder
	for _, name := range sortedKeys(files) {
		fmt.Fprintf(&list, "  - %s\n", name)
		err = errors.Join(err, r.write(folder+"/"+name, files[name]))
	}
	return errors.Join(err, r.write(folder+"/kustomization.yaml", "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nnamespace: "+namespace+"\nresources:\n"+list.String()))
}

// writeFleet writes the repository, with the same value in every app's ConfigMaps.
func (r *run) writeFleet(value string) (err error) {
	for i := range *apps {
		err = errors.Join(err, r.writeFolder("apps/"+appName(i), appFiles(appName(i), value)))
	}
	const name = "{{ .Release.Name }}"
	return errors.Join(err, r.write("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n"), r.write("chart/values.yaml", "value: one\n"),
		r.write("chart/templates/deployment.yaml", deployment(name)), r.write("chart/templates/service.yaml", service(name)),
		r.write("chart/templates/config.yaml", configMap(name, "{{ .Values.value }}")))
}

const (
	repository = `{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: fleet}, spec: {url: %q, ref: {branch: main}, interval: 1h}}`

	kustomization = `{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %[1]s},
spec: {path: ./apps/%[1]s, prune: true, interval: 1h, sourceRef: {kind: GitRepository, name: fleet}}}`

	helmRelease = `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: release-%d},
spec: {interval: 1h, install: {disableWait: true}, upgrade: {disableWait: true}, driftDetection: {mode: enabled},
chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: fleet}}}}}`
)

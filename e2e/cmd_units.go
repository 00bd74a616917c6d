package e2e

import (
	"fmt"
	"strconv"
	"strings"
)

const unitManifest = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s, namespace: %[2]s}
spec:
  interval: 1h
  path: ./%[3]s
  prune: true
  targetNamespace: %[2]s
  sourceRef: {kind: GitRepository, name: repo}
`

// unit writes repo/root/NAME.yaml, a Kustomization of the folder NAME, or of
// FOLDER if the name is NAME=FOLDER. Each further argument is a line of its spec.
func (s *script) unit(args []string) error {
	if len(args) == 0 {
		return errUsage
	}
	name, folder, apart := strings.Cut(args[0], "=")
	if !apart {
		folder = name
	}
	text := fmt.Sprintf(unitManifest, name, s.namespace, folder)
	for _, line := range args[1:] {
		text += "  " + line + "\n"
	}
	return writeFile(s.MkAbs("repo/root/"+name+".yaml"), []byte(text))
}

// configMaps writes a file of ConfigMaps in $NS. A name such as many*3 stands for many-1 to many-3.
func (s *script) configMaps(args []string) error {
	if len(args) < 2 {
		return errUsage
	}
	var text strings.Builder
	for _, name := range args[1:] {
		names := []string{name}
		if prefix, count, many := strings.Cut(name, "*"); many {
			n, err := strconv.Atoi(count)
			if err != nil {
				return errUsage
			}
			names = nil
			for i := range n {
				names = append(names, fmt.Sprintf("%s-%d", prefix, i+1))
			}
		}
		for _, name := range names {
			fmt.Fprintf(&text, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: %s}, data: {k: one}}\n", name, s.namespace)
		}
	}
	return writeFile(s.MkAbs(args[0]), []byte(text.String()))
}

// Package deploy holds the manifests that Holdfast installs into a cluster.
package deploy

import "embed"

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.22.0 crd:maxDescLen=0 paths=github.com/fluxcd/source-controller/api/v1 paths=github.com/fluxcd/kustomize-controller/api/v1 paths=github.com/fluxcd/helm-controller/api/v2 paths=github.com/fluxcd/source-watcher/api/v2/v1beta1 paths=github.com/fluxcd/notification-controller/api/v1 paths=github.com/fluxcd/notification-controller/api/v1beta3 paths=github.com/fluxcd/image-reflector-controller/api/v1 paths=github.com/fluxcd/image-automation-controller/api/v1 output:crd:dir=crds

// CRDs holds the definitions of the Flux kinds that Holdfast serves, generated from Flux's API types.
//
//go:embed crds/*.yaml
var CRDs embed.FS

// Reconciler holds the reconciler's own objects.
//
//go:embed holdfast.yaml
var Reconciler []byte

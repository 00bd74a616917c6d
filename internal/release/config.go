package release

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	helmstorage "helm.sh/helm/v4/pkg/storage"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"holdfast/internal/cluster"
	"holdfast/internal/object"
	"holdfast/internal/plan"
)

// run is one Helm action under way. It is also that action's Kubernetes client.
type run struct {
	*Job
	// ctx serves Helm's callbacks, which pass none. The action itself is never
	// cancelled, since Helm would go on working in the background.
	ctx         context.Context
	mark        mark
	options     cluster.Options
	noWait      bool
	propagation metav1.DeletionPropagation

	crds, planned plan.Plan
	// pending is the new revision, once it has passed prepare.
	pending *helm.Release
	written bool
	changes []cluster.Change
	// hookRanLast is set if a Job or a Pod ran after the objects were written.
	hookRanLast bool
	deleteErr   error
}

func (r *run) stored() bool {
	return r.pending != nil && r.storage.secrets[r.storage.key(r.pending.Version)] != nil
}

// configuration connects Helm to our storage, client and discovery. Prepare sees each new revision first.
func (r *run) configuration(prepare func(*helm.Release) error) (*action.Configuration, error) {
	capabilities, err := r.capabilities()
	if err != nil {
		return nil, err
	}
	r.storage.beforeCreate = func(release *helm.Release) (mark, error) {
		if err := prepare(release); err != nil {
			return mark{}, err
		}
		r.pending = release
		return r.mark, nil
	}
	lookups := rest.CopyConfig(r.API.Config)
	if r.User != "" {
		lookups.Impersonate = rest.ImpersonationConfig{UserName: r.User}
	}
	// Helm's log lines quote errors, and so values.
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	config.Releases, config.KubeClient, config.Capabilities = helmstorage.Init(r.storage), client{r}, capabilities
	config.Releases.SetLogger(slog.DiscardHandler)
	config.RESTClientGetter = lookupConfig{lookups}
	config.HookOutputFunc = func(_, _, _ string) io.Writer { return io.Discard }
	return config, nil
}

// capabilities includes the kinds that the chart's crds/ are about to add.
func (r *run) capabilities() (*common.Capabilities, error) {
	served, err := r.API.Served()
	if err != nil {
		return nil, err
	}
	versions := map[string]bool{}
	add := func(kind schema.GroupVersionKind) {
		versions[kind.GroupVersion().String()], versions[kind.GroupVersion().String()+"/"+kind.Kind] = true, true
	}
	for _, kinds := range served.Kinds {
		for _, kind := range kinds {
			add(kind.GroupVersionKind)
		}
	}
	for _, manifest := range slices.Concat(r.crds.Apply...) {
		for _, kind := range object.Defines(manifest.Object) {
			add(kind)
		}
	}
	return &common.Capabilities{
		APIVersions: slices.Sorted(maps.Keys(versions)), HelmVersion: common.DefaultCapabilities.HelmVersion,
		KubeVersion: common.KubeVersion{Version: served.Server.GitVersion, Major: served.Server.Major, Minor: served.Server.Minor},
	}, nil
}

// lookupConfig gives templates their lookup function. With capabilities preset, Helm asks for nothing else.
type lookupConfig struct{ config *rest.Config }

func (l lookupConfig) ToRESTConfig() (*rest.Config, error) { return l.config, nil }

func (lookupConfig) ToRESTMapper() (meta.RESTMapper, error) { return nil, errors.ErrUnsupported }

func (lookupConfig) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return nil, errors.ErrUnsupported
}

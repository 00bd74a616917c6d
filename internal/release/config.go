package release

import (
	"context"
	"io"
	"log/slog"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	helmstorage "helm.sh/helm/v4/pkg/storage"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/cluster"
	"holdfast/internal/plan"
)

// run is one Helm action under way. It is also that action's Kubernetes client.
type run struct {
	*Job
	// ctx serves Helm's callbacks, which pass none. The action itself is never
	// cancelled, since Helm would go on working in the background.
	ctx             context.Context
	mark            mark
	options         cluster.Options
	noWait, noHooks bool
	propagation     metav1.DeletionPropagation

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

// configuration connects Helm to our storage and our client. Prepare sees each new revision first.
func (r *run) configuration(prepare func(*helm.Release) error) *action.Configuration {
	r.storage.beforeCreate = func(release *helm.Release) (mark, error) {
		if err := prepare(release); err != nil {
			return mark{}, err
		}
		r.pending = release
		return r.mark, nil
	}
	// Helm's log lines quote errors, and so values.
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	config.Releases, config.KubeClient, config.Capabilities = helmstorage.Init(r.storage), client{r}, common.DefaultCapabilities
	config.Releases.SetLogger(slog.DiscardHandler)
	config.HookOutputFunc = func(_, _, _ string) io.Writer { return io.Discard }
	return config
}

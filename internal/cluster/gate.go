package cluster

import (
	"context"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"

	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// admitted reports whether the record is still what the object should be. For a
// release that holds only while the newest Helm revision is the deployed one
// that the record has, so that a running helm command is never fought.
func (e *exam) admitted(ctx context.Context) bool {
	header, _ := e.records.Header(e.unit)
	release := header.Release
	if release == nil || e.urgency == Upgrading {
		return true
	}
	// Set first, so that a Revisit during the list is not lost.
	e.mu.Lock()
	e.t.withheld = true
	e.mu.Unlock()
	// Helm stores its pending revision before it writes an object, but watches keep no order between kinds.
	newest, status := 0, ""
	query := watch.Query{
		Kind: object.Secret, Namespace: release.StorageNamespace, MetadataOnly: true,
		Labels: labels.Set{"owner": "helm", "name": release.Name}.String(),
	}
	ctx, cancel := context.WithTimeout(ctx, requestBudget)
	defer cancel()
	_, err := e.api.List(ctx, query, func(secret *object.Object) {
		if version, _ := strconv.Atoi(secret.GetLabels()["version"]); version > newest {
			newest, status = version, secret.GetLabels()["status"]
		}
	})
	if err != nil {
		e.failed(nil, err)
	}
	return err == nil && status == "deployed" && newest == release.Applied
}

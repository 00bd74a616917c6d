// Package record keeps what each unit last applied, and so who owns what.
//
// Healing and pruning work from the record, never from a new render. It lives
// in Secrets in Holdfast's namespace, and is written only when it changes.
// Start at [Load].
package record

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"holdfast/internal/drift"
	"holdfast/internal/object"
)

// Entry is what a unit knows of one object.
type Entry struct {
	ID      object.ID     `json:"id"`
	Version string        `json:"version"`
	UID     types.UID     `json:"uid,omitempty"`
	Origin  object.Origin `json:"origin,omitzero"`
	// Manifest was last written successfully. It is empty before the first write.
	Manifest json.RawMessage `json:"manifest,omitempty"`
	Baseline drift.Baseline  `json:"baseline,omitzero"`

	// Writing is set while a new manifest is on its way. Found after a restart,
	// it means that the live object may have either.
	Writing bool `json:"writing,omitempty"`
	// Deferred is set if the manifest arrived during a pause, and has yet to be written.
	Deferred bool `json:"deferred,omitempty"`
	// Contending is set while the unit declares an object that another unit owns.
	Contending bool `json:"contending,omitempty"`
	// Dropped is set once the unit no longer declares the object.
	Dropped bool `json:"dropped,omitempty"`
	// Approved is set once a person has agreed to the deletion of a dropped object.
	Approved bool `json:"approved,omitempty"`
	// Adopted is set if the object existed before the unit first wrote it.
	Adopted bool `json:"adopted,omitempty"`
	// Leftover is set for what Flux applied and the same revision does not give here. It stays until a sync is asked for.
	Leftover bool `json:"leftover,omitempty"`
	// Stale is set if the manifest is to be written although it has not changed.
	Stale bool `json:"stale,omitempty"`
	// Finished is set for a Job or a Pod that ran to its end, and must not run again.
	Finished bool `json:"finished,omitempty"`
	// Permanent is set for what a chart's crds/ folder holds, which is never deleted.
	Permanent bool `json:"permanent,omitempty"`
}

// Applied decodes the entry for judging.
func (e Entry) Applied() (drift.Applied, error) {
	manifest, err := object.FromJSON(e.Manifest)
	return drift.Applied{Manifest: manifest, Baseline: e.Baseline}, err
}

// Header is what a record says about the unit as a whole.
type Header struct {
	// Secrets are the values that the unit read from Secrets, to be masked wherever they show up.
	Secrets []string `json:"secrets,omitempty"`
	// Inheriting is set from a takeover until the unit's objects have been recorded.
	Inheriting *Inheriting `json:"inheriting,omitempty"`
	// Before counts the unit's objects before it last dropped any.
	Before   int       `json:"before,omitempty"`
	Rollback *Rollback `json:"rollback,omitempty"`
	Release  *Release  `json:"release,omitempty"`
}

// Inheriting is the spec, and for a Kustomization the revision, that Flux last applied.
type Inheriting struct {
	Generation int64  `json:"generation"`
	Revision   string `json:"revision,omitempty"`
}

// Rollback is the last request to roll a unit back.
type Rollback struct {
	Request string `json:"request"`
	// Rejected identifies the inputs that the unit was taken away from. It is "" once the rollback has ended.
	Rejected string `json:"rejected,omitempty"`
	// Commit is the source's revision to go back to, and Version is that of a Helm release.
	Commit  string `json:"commit,omitempty"`
	Version int    `json:"version,omitempty"`
	// Made is the Helm revision that the rollback made, or 0 until it has.
	Made int `json:"made,omitempty"`
}

// Name says what the rollback goes back to.
func (r Rollback) Name() string {
	if r.Version != 0 {
		return fmt.Sprintf("revision %d", r.Version)
	}
	return fmt.Sprintf("%.7s", r.Commit[strings.LastIndex(r.Commit, ":")+1:])
}

// Release is the part of a record that only a HelmRelease has.
type Release struct {
	Name             string `json:"name"`
	Namespace        string `json:"namespace"`
	StorageNamespace string `json:"storageNamespace"`

	// Applied is the Helm revision whose manifest the entries hold.
	Applied int `json:"applied,omitempty"`
	// Deployed is the last revision that was seen deployed.
	Deployed *Deployed `json:"deployed,omitempty"`
	// Wanted is what Git asked for when the release was last made or adopted.
	Wanted Inputs `json:"wanted,omitzero"`
	// Suspended is set if the unit has been suspended or paused since then.
	Suspended bool     `json:"suspended,omitempty"`
	Failure   *Failure `json:"failure,omitempty"`
}

// Deployed is a copy of a Helm revision, so that one that is lost can be put
// back, and need not be installed again with hooks and new passwords.
type Deployed struct {
	Version int    `json:"version"`
	Inputs  Inputs `json:"inputs"`
	// ByHand is "rollback" or "upgrade" if someone made the revision with the helm CLI.
	ByHand string `json:"byHand,omitempty"`
	// Stored is the content of Helm's Secret.
	Stored string `json:"stored"`
}

// Inputs is everything that a Helm revision was made of.
type Inputs struct {
	Chart        string `json:"chart"`
	ChartVersion string `json:"chartVersion"`
	// Content is the chart's digest, or "" for a revision that someone else made.
	Content string `json:"content,omitempty"`
	Values  string `json:"values"`
	// PostRenderers and CommonMetadata are digests, or "" where the spec has none.
	PostRenderers  string `json:"postRenderers,omitempty"`
	CommonMetadata string `json:"commonMetadata,omitempty"`
}

// Failure counts the attempts to release one set of inputs.
type Failure struct {
	Inputs Inputs `json:"inputs"`
	// Generation is the HelmRelease's at the last attempt.
	Generation int64     `json:"generation"`
	Install    bool      `json:"install,omitempty"`
	Count      int       `json:"count"`
	At         time.Time `json:"at"`
	// Version is the revision that failed.
	Version int `json:"version"`
	// Unhealthy is set if the objects were written but did not become ready.
	Unhealthy bool `json:"unhealthy,omitempty"`
	// Tests is set if the release worked and its tests did not.
	Tests   bool   `json:"tests,omitempty"`
	Message string `json:"message"`
}

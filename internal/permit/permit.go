// Package permit says whether a unit may take a new revision now: manual
// approval, and sync windows. It also names the annotations of change control.
//
// It reads annotations and a time, and nothing else. Start at [Decide].
package permit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/object"
)

// The annotations that Git sets on a unit.
const (
	// Approval, set to Manual, makes each new revision wait for a person.
	Approval = "holdfast.dev/approval"
	Manual   = "manual"
	// Windows has one sync window on each line.
	Windows = "holdfast.dev/sync-windows"
	// DependsOn lists units of either kind, as Kind/name or Kind/namespace/name.
	DependsOn = "holdfast.dev/depends-on"
)

// The annotations that a person sets on a unit.
const (
	// ApprovedRevision and ApprovedDeletions take the token that the status shows.
	ApprovedRevision  = "holdfast.dev/approved-revision"
	ApprovedDeletions = "holdfast.dev/approved-deletions"
	// RollbackAt asks for a rollback. Each new value is a new request.
	RollbackAt     = "holdfast.dev/rollbackAt"
	RollbackTo     = "holdfast.dev/rollback-to"
	RollbackBy     = "holdfast.dev/rollback-by"
	RollbackReason = "holdfast.dev/rollback-reason"
)

// The reasons of a Ready condition that is false only because a person has to act, or a time to come.
const (
	ApprovalRequired = "ApprovalRequired"
	OutsideWindow    = "OutsideSyncWindow"
	DependencyHeld   = "DependencyHeld"
	DeletionHeld     = "DeletionHeld"
)

// Holds reports whether reason is one of those.
func Holds(reason string) bool {
	return reason == ApprovalRequired || reason == OutsideWindow || reason == DependencyHeld || reason == DeletionHeld
}

// Refusal says why a revision has to wait. The zero value is permission.
type Refusal struct {
	Reason, Message string
	// Until is when to ask again, or zero.
	Until time.Time
}

// Decide judges a revision, which token identifies exactly and what describes.
func Decide(annotations map[string]string, token, what string, now time.Time) (Refusal, error) {
	windows, err := parseWindows(annotations[Windows])
	if err != nil {
		return Refusal{}, fmt.Errorf("the annotation %s: %w", Windows, err)
	}
	approval, approved := annotations[Approval], annotations[ApprovedRevision]
	if approval != "" && approval != Manual {
		return Refusal{}, fmt.Errorf("the annotation %s is %q; set it to %s, or remove it", Approval, approval, Manual)
	}
	switch urgent := token + "00"; {
	case approved == urgent:
	case approval == Manual && approved != token:
		return Refusal{Reason: ApprovalRequired, Message: fmt.Sprintf("%s waits for holdfast approve (%s=%s)", what, ApprovedRevision, token)}, nil
	case !windows.open(now):
		// A sign-off does not lift a freeze, so going ahead anyway takes a token of its own.
		refusal, opens := Refusal{Reason: OutsideWindow, Until: now.Add(24 * time.Hour)}, "and none opens within a year"
		if next, found := windows.next(now); found {
			refusal.Until, opens = next, "which opens at "+next.UTC().Format(time.RFC3339)
		}
		refusal.Message = fmt.Sprintf("%s waits for a sync window, %s; to go ahead now, holdfast approve (%s=%s)", what, opens, ApprovedRevision, urgent)
		return refusal, nil
	}
	return Refusal{}, nil
}

// Dependencies reads the annotation [DependsOn] of a unit.
func Dependencies(unit object.ID, annotations map[string]string) (all []object.ID, err error) {
	for text := range strings.FieldsSeq(strings.ReplaceAll(annotations[DependsOn], ",", " ")) {
		parts := strings.Split(text, "/")
		if len(parts) == 2 {
			parts = slices.Insert(parts, 1, unit.Namespace)
		}
		kind, isUnit := map[string]schema.GroupKind{"kustomization": object.Kustomization, "helmrelease": object.HelmRelease}[strings.ToLower(parts[0])]
		if !isUnit || len(parts) != 3 {
			return all, fmt.Errorf("the annotation %s has %q; write it like HelmRelease/name or Kustomization/namespace/name", DependsOn, text)
		}
		all = append(all, object.NewID(kind, parts[1], parts[2]))
	}
	return all, nil
}

package controller

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/refusal"
)

const (
	invalidSpecReason = "InvalidSpec"
	unsupportedReason = "UnsupportedField"
	longestMessage    = 20000
)

// conditioned is an object with conditions.
type conditioned interface {
	GetGeneration() int64
	GetConditions() []metav1.Condition
	SetConditions([]metav1.Condition)
}

func setCondition(obj conditioned, kind string, status metav1.ConditionStatus, reason, message string) {
	conditions := slices.Clone(obj.GetConditions())
	apimeta.SetStatusCondition(&conditions, metav1.Condition{
		Type: kind, Status: status, Reason: reason, ObservedGeneration: obj.GetGeneration(),
		Message: fmt.Sprintf("%.*s", longestMessage, message),
	})
	obj.SetConditions(conditions)
}

func removeConditions(obj conditioned, kinds ...string) {
	obj.SetConditions(slices.DeleteFunc(slices.Clone(obj.GetConditions()), func(c metav1.Condition) bool { return slices.Contains(kinds, c.Type) }))
}

// showIf sets a condition while it has a message.
func showIf(obj conditioned, kind, reason, message string) {
	if message == "" {
		removeConditions(obj, kind)
	} else {
		setCondition(obj, kind, metav1.ConditionTrue, reason, message)
	}
}

// conditionOf returns the zero condition for one that is not set.
func conditionOf(obj conditioned, kind string) metav1.Condition {
	return *cmp.Or(apimeta.FindStatusCondition(obj.GetConditions(), kind), &metav1.Condition{})
}

func readyOf(obj conditioned) metav1.Condition { return conditionOf(obj, meta.ReadyCondition) }

// wasReady reports whether the status says Ready about the present spec.
func wasReady(obj conditioned) bool {
	ready := readyOf(obj)
	return ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == obj.GetGeneration()
}

// applyOutcome sets the three conditions that kstatus and the flux CLI read.
func applyOutcome(obj conditioned, fields common, result outcome) {
	switch result.verdict {
	case ready:
		setCondition(obj, meta.ReadyCondition, metav1.ConditionTrue, result.reason, result.message)
		removeConditions(obj, meta.ReconcilingCondition, meta.StalledCondition)
		*fields.observedGeneration = obj.GetGeneration()
	case stalled:
		setCondition(obj, meta.ReadyCondition, metav1.ConditionFalse, result.reason, result.message)
		if conditionOf(obj, meta.StalledCondition).Message != result.message {
			setCondition(obj, meta.StalledCondition, metav1.ConditionTrue, result.reason, result.message)
		}
		removeConditions(obj, meta.ReconcilingCondition)
		*fields.observedGeneration = obj.GetGeneration()
	case held:
		setCondition(obj, meta.ReadyCondition, metav1.ConditionFalse, result.reason, result.message)
		removeConditions(obj, meta.ReconcilingCondition, meta.StalledCondition)
		*fields.observedGeneration = obj.GetGeneration()
	case failed:
		setCondition(obj, meta.ReadyCondition, metav1.ConditionFalse, result.reason, result.message)
		setCondition(obj, meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingWithRetryReason, "will try again")
		removeConditions(obj, meta.StalledCondition)
	case waiting:
		status := metav1.ConditionFalse
		if result.reason == meta.ProgressingReason {
			status = metav1.ConditionUnknown
		}
		setCondition(obj, meta.ReadyCondition, status, result.reason, result.message)
		setCondition(obj, meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingReason, result.message)
		removeConditions(obj, meta.StalledCondition)
	}
}

// showAiling names the objects that have turned unhealthy, unless the Ready condition is about them anyway.
func (p *pass) showAiling(obj conditioned) {
	var message string
	if ailing := p.cluster.Ailing(p.id); ailing != nil && wasReady(obj) {
		message = p.mask(p.cluster.Describe(p.asUnit(), ailing))
		// Their pods are not watched.
		p.soon(time.Minute)
	}
	showIf(obj, journal.DegradedCondition, meta.HealthCheckFailedReason, message)
}

// showShared tells the owner of an object about its rival. The rival fails.
func (p *pass) showShared(obj conditioned) {
	var shared []string
	for _, claim := range p.rivalClaims() {
		shared = append(shared, fmt.Sprintf("%s is also declared by %s", claim.object, p.nameOf(claim.unit)))
	}
	slices.Sort(shared)
	showIf(obj, journal.SharedCondition, "DeclaredTwice", object.Join(shared, "; ", 10))
}

// showFindings sets a unit's Drifted and Paused conditions.
func (p *pass) showFindings(obj conditioned, unitPause *object.Pause) {
	var drifted, paused []string
	reason := helmv2.DriftDetectedReason
	findings := p.cluster.Findings(p.id)
	for _, finding := range findings {
		switch {
		case finding.Pause != nil:
			paused = append(paused, fmt.Sprintf("%s is %s", finding.Object, finding.Pause))
			continue
		case finding.Error != "":
			reason = "HealFailed"
		case finding.Contested && reason == helmv2.DriftDetectedReason:
			reason = "Contested"
		}
		drifted = append(drifted, finding.String())
	}
	if drifted != nil {
		setCondition(obj, journal.DriftedCondition, metav1.ConditionTrue, reason, object.Join(drifted, "; ", 10))
	} else if conditionOf(obj, journal.DriftedCondition).Status == metav1.ConditionTrue {
		// The journal may still show what was found before a restart.
		p.journals.SetFindings(p.id, findings)
		removeConditions(obj, journal.DriftedCondition)
	}
	p.showPause(obj, unitPause, paused)
}

func (p *pass) showPause(obj conditioned, unitPause *object.Pause, objects []string) {
	before := conditionOf(obj, journal.PausedCondition)
	switch {
	case unitPause != nil:
		if before.Message != unitPause.String() {
			p.tell("Paused", journal.Entry{Kind: journal.Pause, Message: unitPause.String()})
		}
		setCondition(obj, journal.PausedCondition, metav1.ConditionTrue, journal.UnitPausedReason, unitPause.String())
	case objects != nil:
		setCondition(obj, journal.PausedCondition, metav1.ConditionTrue, "ObjectsPaused", object.Join(objects, "; ", 10))
	default:
		removeConditions(obj, journal.PausedCondition)
	}
	if unitPause == nil && before.Reason == journal.UnitPausedReason {
		p.tell("Resumed", journal.Entry{Kind: journal.Resume, Message: "the pause has ended"})
	}
}

// refuse stalls an object, if it uses fields that Holdfast does not honour.
func refuse(fields refusal.Fields) (outcome, bool) {
	if err := fields.Err(); err != nil {
		return stall(unsupportedReason, err), true
	}
	return outcome{}, false
}

package controller

import (
	"cmp"
	"fmt"

	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"holdfast/internal/health"
	"holdfast/internal/object"
	"holdfast/internal/order"
	"holdfast/internal/permit"
)

// dependency is a unit that has to be ready first.
type dependency struct {
	id        object.ID
	readyExpr string
}

// dependenciesOf reads spec.dependsOn, and then the annotation that can name the other kind too.
func dependenciesOf(unit object.ID, annotations map[string]string, references []meta.DependencyReference) (all []dependency, err error) {
	for _, reference := range references {
		all = append(all, dependency{object.NewID(unit.GroupKind(), cmp.Or(reference.Namespace, unit.Namespace), reference.Name), reference.ReadyExpr})
	}
	annotated, err := permit.Dependencies(unit, annotations)
	for _, id := range annotated {
		all = append(all, dependency{id: id})
	}
	return all, err
}

func idsOf(dependencies []dependency) (ids []object.ID) {
	for _, needed := range dependencies {
		ids = append(ids, needed.id)
	}
	return ids
}

// awaitDependencies says whether the unit has to wait for one that it depends
// on. That one must be ready at the present commit, not at an earlier one.
func (p *pass) awaitDependencies() (outcome, bool) {
	for i, needed := range p.needs {
		id := needed.id
		if result, blocked := p.awaitSettled(id, needed.readyExpr == ""); blocked {
			return result, true
		}
		why, err := p.whyNotReady(id, needed.readyExpr)
		if err != nil {
			return stall(meta.InvalidCELExpressionReason, fmt.Errorf("spec.dependsOn[%d].readyExpr: %w", i, err)), true
		}
		if why != "" && p.isHeld(id) {
			return hold(permit.DependencyHeld, fmt.Sprintf("waiting for %s, which is held", id)), true
		} else if why != "" {
			return wait(meta.DependencyNotReadyReason, fmt.Sprintf("waiting for %s, which %s", id, why), id), true
		}
	}
	return outcome{}, false
}

func (p *pass) isHeld(unit object.ID) bool {
	state, settled := p.look(unit, follows)
	return settled && state.verdict == held
}

// awaitSettled waits while a dependency, or one of its own, may still be about to change.
func (p *pass) awaitSettled(dependency object.ID, strict bool) (outcome, bool) {
	b := p.board
	b.mu.Lock()
	defer b.mu.Unlock()
	b.subscribe(p, dependency, follows)
	edges := func(id object.ID) []object.ID {
		if n := b.nodes[id]; n != nil {
			return n.dependsOn
		}
		return nil
	}
	if cycle := order.Search(p.id, p.id, edges); cycle != nil {
		for _, member := range cycle[1 : len(cycle)-1] {
			b.subscribe(p, member, follows)
		}
		return stall(meta.DependencyNotReadyReason, fmt.Errorf("dependsOn goes in a circle: %s; remove one link", order.Describe(cycle))), true
	}
	sources := order.Check(b, p.id).Sources
	for queue, seen := []object.ID{dependency}, (object.Set{}); strict && len(queue) > 0; queue = queue[1:] {
		id, n := queue[0], b.nodes[queue[0]]
		if seen[id] || n == nil || n.Suspended {
			continue
		}
		seen[id], queue = true, append(queue, n.dependsOn...)
		barrier := p.barrierOf(id)
		sources = append(sources, barrier.Sources...)
		b.subscribe(p, id, follows)
		if !n.isSettled() {
			return wait(meta.DependencyNotReadyReason, fmt.Sprintf("waiting for %s: %s", id, cmp.Or(p.quote(id, n.waitingMessage()), "it is being reconciled")), id), true
		}
		if barrier.Closed() && !barrier.Held && barrier.Parent != p.id && order.Path(b, barrier.Parent, p.id) == nil {
			b.subscribe(p, barrier.Parent, follows)
			return wait(meta.DependencyNotReadyReason, fmt.Sprintf("waiting for %s: %s", id, p.quote(id, barrier.Why)), barrier.Parent), true
		}
	}
	why := p.awaitAgreement(sources)
	return wait(meta.DependencyNotReadyReason, why), why != ""
}

func (n *node) waitingMessage() string {
	// A message that quotes another's wait could grow for ever in a circle.
	if n.verdict == waiting && len(n.WaitsFor) == 0 {
		return n.message
	}
	return ""
}

func (p *pass) whyNotReady(id object.ID, readyExpr string) (string, error) {
	state, _ := p.look(id, follows)
	dependency, _, _, exists := p.kinds[id.GroupKind()].peek(id)
	switch {
	case !exists:
		return "does not exist; create it, or correct the dependency", nil
	case readyExpr != "" && p.stranger(id) && !p.mayRead(id):
		return "this unit's account may not read; give it that right, or do without readyExpr", nil
	case readyExpr != "":
		p.subscribe(follows, statusTopic(id))
		self, _, _, _ := p.kinds[p.id.GroupKind()].peek(p.id)
		return evaluateReady(readyExpr, self, dependency)
	case p.trails(state):
		return "is not at this revision yet", nil
	case state.verdict == ready, state.verdict == unchanged && wasReady(dependency.(conditioned)):
		return "", nil
	}
	return "is not ready: " + p.quote(id, cmp.Or(state.message, readyOf(dependency.(conditioned)).Message, "it is suspended")), nil
}

// statusTopic changes with every write to an object's status.
func statusTopic(id object.ID) object.ID {
	id.Kind += "/status"
	return id
}

func evaluateReady[T any](text string, self, dependency T) (string, error) {
	expression, err := health.Compile(text)
	if err != nil {
		return "", err
	}
	variables := map[string]any{}
	for name, obj := range map[string]T{"self": self, "dep": dependency} {
		if variables[name], err = runtime.DefaultUnstructuredConverter.ToUnstructured(obj); err != nil {
			return "", err
		}
	}
	switch holds, err := expression.Holds(variables); {
	case err != nil:
		return "does not meet its readyExpr: " + err.Error(), nil
	case !holds:
		return "does not meet its readyExpr", nil
	}
	return "", nil
}

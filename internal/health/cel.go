package health

import (
	"fmt"
	"sync"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/object"
)

// costLimit is what Kubernetes allows one validation rule.
const costLimit = 1_000_000

// textCost charges a call for the text that it makes. CEL's own charges by size
// need a type-checked expression, and without them a string could double for nothing.
type textCost struct{}

func (textCost) CallCost(_, _ string, _ []ref.Val, result ref.Val) *uint64 {
	const bytesPerUnit = 10 // as in CEL
	switch text := result.(type) {
	case types.String:
		return new(uint64(1 + len(text)/bytesPerUnit))
	case types.Bytes:
		return new(uint64(1 + len(text)/bytesPerUnit))
	}
	return nil
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.DefaultUTCTimeZone(true),
		ext.Strings(), ext.Sets(), ext.Encoders())
})

// Expression is a compiled CEL expression.
type Expression struct{ program cel.Program }

// Compile parses an expression. Its variables are bound only when it runs.
func Compile(text string) (*Expression, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	parsed, issues := env.Parse(text)
	if issues.Err() != nil {
		return nil, fmt.Errorf("not a CEL expression: %w", issues.Err())
	}
	program, err := env.Program(parsed, cel.CostLimit(costLimit), cel.CostTracking(textCost{}))
	return &Expression{program}, err
}

// Value runs an expression that may give anything. A text is a string.
func (e *Expression) Value(variables map[string]any) (any, error) {
	result, _, err := e.program.Eval(variables)
	if text, isText := result.(types.String); isText {
		return string(text), err
	}
	return result, err
}

// Holds runs the expression.
func (e *Expression) Holds(variables map[string]any) (bool, error) {
	result, _, err := e.program.Eval(variables)
	if err != nil {
		return false, err
	}
	truth, ok := result.Value().(bool)
	if !ok {
		return false, fmt.Errorf("the expression gives %s, not true or false", result.Type().TypeName())
	}
	return truth, nil
}

// Checks holds a unit's own health expressions by kind. Nil has none.
type Checks map[schema.GroupKind]check

// check is the expressions of one kind, in the order in which they are tried.
type check []clause

type clause struct {
	field      string
	state      State
	expression *Expression
}

// NewChecks compiles a unit's healthCheckExprs.
func NewChecks(specs []kustomize.CustomHealthCheck) (Checks, error) {
	checks := Checks{}
	for i, spec := range specs {
		kind := schema.FromAPIVersionAndKind(spec.APIVersion, spec.Kind).GroupKind()
		texts := []string{spec.InProgress, spec.Failed, spec.Current}
		for j, c := range []clause{{field: "inProgress"}, {field: "failed", state: Failed}, {field: "current", state: Healthy}} {
			if texts[j] == "" {
				continue
			}
			var err error
			if c.expression, err = Compile(texts[j]); err != nil {
				return nil, fmt.Errorf("spec.healthCheckExprs[%d].%s: %w", i, c.field, err)
			}
			checks[kind] = append(checks[kind], c)
		}
	}
	return checks, nil
}

func (c check) judge(live *object.Object) Status {
	if seen, ok, _ := unstructured.NestedInt64(live.Object, "status", "observedGeneration"); ok && seen != live.GetGeneration() {
		return Status{Progressing, "its controller has not seen the change yet"}
	}
	for _, clause := range c {
		switch holds, err := clause.expression.Holds(live.Object); {
		case err != nil:
			// Usually the status is not filled in yet.
			return Status{Progressing, fmt.Sprintf("the %s expression: %v", clause.field, err)}
		case holds:
			return Status{clause.state, fmt.Sprintf("the %s expression holds", clause.field)}
		}
	}
	return Status{Progressing, "the current expression does not hold"}
}

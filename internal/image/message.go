package image

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// The names of these types' fields and methods are Flux's, since people's templates use them.

// Changed is what an update did.
type Changed struct{ FileChanges map[string]ObjectChanges }

// ObjectChanges lists the changes of each object.
type ObjectChanges map[ObjectIdentifier][]Change

// ObjectIdentifier has APIVersion, Kind, Namespace and Name.
type ObjectIdentifier struct{ kyaml.ResourceIdentifier }

// Change is one value that was set. Setter is what its marker names.
type Change struct{ OldValue, NewValue, Setter string }

// Objects joins the changes of all files.
func (c Changed) Objects() ObjectChanges {
	all := ObjectChanges{}
	for _, file := range slices.Sorted(maps.Keys(c.FileChanges)) {
		for object, changes := range c.FileChanges[file] {
			all[object] = append(all[object], changes...)
		}
	}
	return all
}

// Changes lists each distinct change once.
func (c Changed) Changes() []Change {
	return slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(slices.Collect(maps.Values(c.Objects()))...)), func(a, b Change) int {
		return cmp.Or(cmp.Compare(a.Setter, b.Setter), cmp.Compare(a.OldValue, b.OldValue))
	}))
}

const (
	defaultMessage = "Update images"
	longestMessage = 1 << 20
)

var (
	// ErrRemovedField marks a template that was written for an older Flux.
	ErrRemovedField = errors.New("spec.git.commit.messageTemplate uses .Updated or .Changed.ImageResult, which are gone; use .Changed.Changes, .Changed.Objects or .Changed.FileChanges")
	removedField    = regexp.MustCompile(`evaluate field (Updated|ImageResult) `)
	// costly matches the functions that turn a few bytes of template into any amount of work.
	costly = regexp.MustCompile(`^(until|untilStep|seq|gen[A-Z].*|derivePassword|bcrypt|htpasswd)$`)
)

// Message makes commit messages.
type Message struct {
	template   *template.Template
	automation types.NamespacedName
	values     map[string]string
}

// NewMessage parses an automation's template.
func NewMessage(automation types.NamespacedName, spec automationv1.CommitSpec) (Message, error) {
	functions := sprig.HermeticTxtFuncMap()
	maps.DeleteFunc(functions, func(name string, _ any) bool { return costly.MatchString(name) })
	parsed, err := template.New("spec.git.commit.messageTemplate").Funcs(functions).Parse(spec.MessageTemplate)
	if err != nil {
		return Message{}, fmt.Errorf("%w; correct it", err)
	}
	return Message{parsed, automation, spec.MessageTemplateValues}, nil
}

// For returns the message of a commit with these changes.
func (m Message) For(changed Changed) (string, error) {
	var text boundedText
	err := m.template.Execute(&text, struct {
		AutomationObject types.NamespacedName
		Changed          Changed
		Values           map[string]string
	}{m.automation, changed, m.values})
	switch {
	case err != nil && removedField.MatchString(err.Error()):
		return "", ErrRemovedField
	case err != nil:
		return "", fmt.Errorf("%w; correct the template", err)
	}
	return cmp.Or(strings.TrimSpace(strings.ReplaceAll(string(text), "\x00", "")), defaultMessage) + "\n", nil
}

type boundedText []byte

func (b *boundedText) Write(more []byte) (int, error) {
	if len(*b)+len(more) > longestMessage {
		return 0, fmt.Errorf("the commit message is over %d MiB", longestMessage>>20)
	}
	*b = append(*b, more...)
	return len(more), nil
}

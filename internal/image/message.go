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

// Message is what a commit message is made of. It is plain data, so that a child process can run the template.
type Message struct {
	Template string
	Data     TemplateData
}

// TemplateData is what a template sees.
type TemplateData struct {
	AutomationObject types.NamespacedName
	Changed          Changed
	Values           map[string]string
}

var (
	// ErrRemovedField marks a template that was written for an older Flux.
	ErrRemovedField = errors.New("spec.git.commit.messageTemplate uses .Updated or .Changed.ImageResult, which are gone; use .Changed.Changes, .Changed.Objects or .Changed.FileChanges")
	removedField    = regexp.MustCompile(`[\s$({]\.(Updated|Changed\.ImageResult)\b`)
	action          = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
)

// Check finds what is wrong with the template before there is anything to commit. It runs none of it.
func (m Message) Check() error {
	_, err := m.parse()
	return err
}

func (m Message) parse() (*template.Template, error) {
	parsed, err := template.New("spec.git.commit.messageTemplate").Funcs(sprig.HermeticTxtFuncMap()).Parse(m.Template)
	if err != nil {
		return nil, fmt.Errorf("%w; correct it", err)
	}
	if slices.ContainsFunc(action.FindAllString(parsed.Root.String(), -1), removedField.MatchString) {
		return nil, ErrRemovedField
	}
	return parsed, nil
}

// Text runs the template, which may take any amount of time and memory.
func (m Message) Text() (string, error) {
	parsed, err := m.parse()
	if err != nil {
		return "", err
	}
	var text boundedText
	if err := parsed.Execute(&text, m.Data); err != nil {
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

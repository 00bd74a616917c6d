package render

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"holdfast/internal/object"

	"github.com/santhosh-tekuri/jsonschema/v6"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

// checkValues validates values against the schemas of a chart and its subcharts.
// Unlike Helm's, it reads nothing outside the chart.
func checkValues(loaded *chart.Chart, values map[string]any) error {
	var faults []error
	if loaded.Schema != nil {
		if err := validate(loaded, values); err != nil {
			faults = append(faults, fmt.Errorf("the values do not fit the schema of the chart %s: %w", loaded.Name(), err))
		}
	}
	for _, subchart := range loaded.Dependencies() {
		if own, set := values[subchart.Name()].(map[string]any); set {
			faults = append(faults, checkValues(subchart, own))
		}
	}
	return errors.Join(faults...)
}

func validate(loaded *chart.Chart, values map[string]any) error {
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(schemaFiles{loaded})
	schema, err := compiler.Compile("file:///values.schema.json")
	if err != nil {
		return fmt.Errorf("%w; mend the schema, or set disableSchemaValidation", err)
	}
	err = schema.Validate(values)
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return errors.New(object.Join(slices.Compact(slices.Sorted(slices.Values(violations(invalid)))), "; ", 10))
	}
	return err
}

// violations says what is wanted where. The library's own text quotes the value, which may be a secret.
func violations(invalid *jsonschema.ValidationError) []string {
	var found []string
	for _, cause := range invalid.Causes {
		found = append(found, violations(cause)...)
	}
	if found != nil {
		return found
	}
	want := "it breaks the rule " + strings.Join(invalid.ErrorKind.KeywordPath(), "/")
	switch rule := invalid.ErrorKind.(type) {
	case *kind.Type:
		want = fmt.Sprintf("got %s, want %s", rule.Got, strings.Join(rule.Want, " or "))
	case *kind.Required:
		want = "it lacks " + strings.Join(rule.Missing, ", ")
	case *kind.AdditionalProperties:
		want = "it may not have " + strings.Join(slices.Sorted(slices.Values(rule.Properties)), ", ")
	case *kind.Enum:
		want = fmt.Sprintf("want one of %v", rule.Want)
	case *kind.Pattern:
		want = "it must match " + rule.Want
	}
	return []string{"at /" + strings.Join(invalid.InstanceLocation, "/") + ": " + want}
}

// schemaFiles resolves a schema's references among the files of its chart.
type schemaFiles struct{ *chart.Chart }

func (s schemaFiles) Load(address string) (any, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	// What lies on the network is not fetched, and allows any value.
	if parsed.Scheme != "file" {
		return true, nil
	}
	for _, file := range s.Raw {
		if file.Name == clean(parsed.Path) {
			return jsonschema.UnmarshalJSON(bytes.NewReader(file.Data))
		}
	}
	if clean(parsed.Path) == "values.schema.json" {
		return jsonschema.UnmarshalJSON(bytes.NewReader(s.Schema))
	}
	return nil, errors.New("the chart has no such file")
}

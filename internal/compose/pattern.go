package compose

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	generatorv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	"k8s.io/apimachinery/pkg/util/validation"
)

var placeholder = regexp.MustCompile(`\{[A-Za-z_]\w*\}`)

// expand lists the artifacts to make: those of the spec, once for each folder that spec.pathPattern matches.
func expand(spec generatorv1.ArtifactGeneratorSpec, sources map[string]fs.FS) ([]Artifact, error) {
	var artifacts []Artifact
	if spec.PathPattern == "" {
		for _, output := range spec.OutputArtifacts {
			artifacts = append(artifacts, Artifact{OutputArtifact: output})
		}
		return artifacts, nil
	}
	err := eachMatch(spec.PathPattern, sources, func(captures map[string]string) error {
		for _, output := range spec.OutputArtifacts {
			artifact, err := instantiate(output, captures)
			if err != nil {
				return err
			}
			if artifacts = append(artifacts, artifact); len(artifacts) > MaxArtifacts {
				return fmt.Errorf("it is over the limit of %d artifacts; narrow it", MaxArtifacts)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("spec.pathPattern %s: %w", spec.PathPattern, err)
	}
	return artifacts, nil
}

func eachMatch(reference string, sources map[string]fs.FS, visit func(captures map[string]string) error) error {
	files, pattern, err := locate(reference, sources)
	if err != nil {
		return err
	}
	matcher, names, err := compile(pattern)
	if err != nil {
		return err
	}
	return fs.WalkDir(files, ".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || dir == "." {
			return err
		}
		match := matcher.FindStringSubmatch(dir)
		if match == nil {
			return nil
		}
		captures := map[string]string{}
		for i, name := range names {
			captures[name] = match[i+1]
		}
		return visit(captures)
	})
}

// compile returns an expression with one group for each of the names.
func compile(pattern string) (matcher *regexp.Regexp, names []string, err error) {
	for _, found := range placeholder.FindAllString(pattern, -1) {
		name := strings.Trim(found, "{}")
		if slices.Contains(names, name) || validation.IsQualifiedName(name) != nil {
			return nil, nil, fmt.Errorf("%s is used twice, or cannot be the key of a label; rename it", found)
		}
		names = append(names, name)
	}
	literals := placeholder.Split(pattern, -1)
	for i, literal := range literals {
		if strings.ContainsAny(literal, "{}") {
			return nil, nil, errors.New("it has a stray brace; write a capture like {app}")
		}
		literals[i] = regexp.QuoteMeta(literal)
	}
	matcher, err = regexp.Compile("^" + strings.Join(literals, "([^/]+)") + "$")
	return matcher, names, err
}

// instantiate fills in captures: as they are in paths, and in lower case in the name and the labels.
func instantiate(output generatorv1.OutputArtifact, captures map[string]string) (Artifact, error) {
	a := Artifact{OutputArtifact: *output.DeepCopy(), Labels: map[string]string{}}
	var faults []string
	for name, value := range captures {
		if a.Labels[name] = strings.ToLower(value); validation.IsValidLabelValue(a.Labels[name]) != nil {
			faults = append(faults, fmt.Sprintf("%q cannot be the value of a label; rename the folder", value))
		}
	}
	fill := func(text string, values map[string]string) string {
		filled := placeholder.ReplaceAllStringFunc(text, func(found string) string {
			if value, known := values[strings.Trim(found, "{}")]; known {
				return value
			}
			return found
		})
		if strings.ContainsAny(filled, "{}") {
			faults = append(faults, fmt.Sprintf("%s has braces around something that is not captured; correct it", text))
		}
		return filled
	}
	a.Name = fill(a.Name, a.Labels)
	for i, operation := range a.Copy {
		a.Copy[i].From, a.Copy[i].To = fill(operation.From, captures), fill(operation.To, captures)
	}
	if faults != nil {
		return a, errors.New(slices.Min(faults))
	}
	return a, nil
}

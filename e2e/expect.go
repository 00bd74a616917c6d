package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"
)

// An expectation says what is wrong with an object, which is nil if it is gone.
type expectation func(*unstructured.Unstructured) error

// parseExpectation understands these forms:
//
//	exists | gone
//	.JSON.PATH VALUE           an empty VALUE means absent; ~REGEXP matches
//	TYPE[=STATUS] [REGEXP]     a condition of the current generation, and its message
func parseExpectation(words []string) (expectation, error) {
	switch n := len(words); {
	case n == 1 && words[0] == "exists":
		return present(func(*unstructured.Unstructured) error { return nil }), nil
	case n == 1 && words[0] == "gone":
		return gone, nil
	case n == 2 && strings.HasPrefix(words[0], "."):
		return hasValue(words[0], words[1])
	case (n == 1 || n == 2) && !strings.HasPrefix(words[0], "."):
		return hasCondition(words[0], strings.Join(words[1:], ""))
	}
	return nil, fmt.Errorf("cannot understand %q; write exists, gone, .JSON.PATH VALUE or TYPE[=STATUS] [REGEXP]", words)
}

func gone(object *unstructured.Unstructured) error {
	switch {
	case object == nil:
		return nil
	case object.GetDeletionTimestamp() != nil:
		return fmt.Errorf("is still terminating, with the finalizers %q", object.GetFinalizers())
	}
	return errors.New("still exists")
}

func present(and expectation) expectation {
	return func(object *unstructured.Unstructured) error {
		if object == nil {
			return errors.New("does not exist")
		}
		return and(object)
	}
}

func hasValue(path, want string) (expectation, error) {
	read, err := parsePath(path)
	if err != nil {
		return nil, err
	}
	matches := func(got string) bool { return got == want }
	if pattern, ok := strings.CutPrefix(want, "~"); ok {
		re, err := regexp.Compile(pattern)
		if err != nil {
			return nil, err
		}
		matches = re.MatchString
	}
	return present(func(object *unstructured.Unstructured) error {
		got, err := read(object)
		if err == nil && !matches(got) {
			return fmt.Errorf("%s is %q, want %q", path, got, want)
		}
		return err
	}), nil
}

// parsePath returns a function that prints a path as kubectl's -o jsonpath does.
func parsePath(path string) (func(*unstructured.Unstructured) (string, error), error) {
	template := jsonpath.New(path).AllowMissingKeys(true)
	if err := template.Parse("{" + path + "}"); err != nil {
		return nil, fmt.Errorf("bad JSONPath %s: %w", path, err)
	}
	return func(object *unstructured.Unstructured) (string, error) {
		var text strings.Builder
		err := template.Execute(&text, object.Object)
		// A missing item is as absent as a missing key, but has no error type.
		if err != nil && strings.Contains(err.Error(), "index out of bounds") {
			return "", nil
		}
		return text.String(), err
	}, nil
}

func hasCondition(condition, pattern string) (expectation, error) {
	kind, status, ok := strings.Cut(condition, "=")
	if !ok {
		status = "True"
	}
	message, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	return present(func(object *unstructured.Unstructured) error {
		found := findCondition(object, kind)
		if found == nil {
			return fmt.Errorf("has no condition %s", kind)
		}
		text, _ := found["message"].(string)
		seen := fmt.Sprintf("%s is %v (%v: %s)", kind, found["status"], found["reason"], text)
		switch observed := observedGeneration(object, found); {
		case observed != object.GetGeneration():
			return fmt.Errorf("%s for generation %d, but the object is at %d", seen, observed, object.GetGeneration())
		case found["status"] != status:
			return fmt.Errorf("%s, want %s", seen, status)
		case !message.MatchString(text):
			return fmt.Errorf("%s, want a message that matches %#q", seen, pattern)
		}
		return nil
	}), nil
}

func findCondition(object *unstructured.Unstructured, kind string) map[string]any {
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, item := range conditions {
		if condition, ok := item.(map[string]any); ok && condition["type"] == kind {
			return condition
		}
	}
	return nil
}

// observedGeneration is the generation that a condition speaks of. Not every
// kind says so in the condition, and some, like Job, do not say at all.
func observedGeneration(object *unstructured.Unstructured, condition map[string]any) int64 {
	if generation, ok := condition["observedGeneration"].(int64); ok {
		return generation
	}
	if generation, ok, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration"); ok {
		return generation
	}
	return object.GetGeneration()
}

package object

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Masked stands in for a secret value.
const Masked = "***"

// shortestSecret keeps values like "true" and "80" from blanking every
// message. Fields of a Secret are also masked by their path, whatever their length.
const shortestSecret = 5

// Secrets is a set of values that must not be shown. The zero value is empty.
type Secrets struct{ values map[string]bool }

// Add remembers values, and each line of those that have several.
func (s *Secrets) Add(values ...string) {
	for _, value := range values {
		parts := append(strings.Split(value, "\n"), value)
		// The newline that ends a file changes the value's base64, which Mask cannot derive from the trimmed text.
		if trimmed := strings.TrimSpace(value); trimmed != value && len(trimmed) >= shortestSecret {
			parts = append(parts, base64.StdEncoding.EncodeToString([]byte(value)))
		}
		for _, part := range parts {
			if part = strings.TrimSpace(part); len(part) < shortestSecret {
				continue
			}
			if s.values == nil {
				s.values = map[string]bool{}
			}
			s.values[part] = true
		}
	}
}

// AddLeaves remembers every string and number in a decoded document.
func (s *Secrets) AddLeaves(content any) {
	switch content := content.(type) {
	case map[string]any:
		for _, child := range content {
			s.AddLeaves(child)
		}
	case []any:
		for _, child := range content {
			s.AddLeaves(child)
		}
	case string:
		s.Add(content)
	case int64:
		s.Add(strconv.FormatInt(content, 10))
	case float64:
		s.Add(strconv.FormatFloat(content, 'f', -1, 64), strconv.FormatFloat(content, 'g', -1, 64))
	}
}

// AddObject remembers the values of obj if it is a Secret.
func (s *Secrets) AddObject(obj *Object) {
	if obj == nil || !IDOf(obj).Is(Secret) {
		return
	}
	s.AddLeaves(obj.Object["stringData"])
	s.AddLeaves(obj.Object["data"])
	for _, value := range Map(obj.Object, "data") {
		encoded, _ := value.(string)
		if plain, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			s.Add(string(plain))
		}
	}
}

// Has reports whether a value was added.
func (s *Secrets) Has(value string) bool { return s.values[value] }

// Values lists what was added, sorted.
func (s *Secrets) Values() []string { return slices.Sorted(maps.Keys(s.values)) }

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{8,}={0,2}`)

// Mask replaces each secret value in text, whether plain, quoted, in base64, or escaped for JSON or a URL.
func (s *Secrets) Mask(text string) string {
	if len(s.values) == 0 {
		return text
	}
	var found []string
	backslashes, query := strings.Contains(text, `\`), strings.ContainsAny(text, "%+")
	for value := range s.values {
		// No form is shorter than the value, and an escaped one needs its escapes in the text.
		if len(value) > len(text) {
			continue
		}
		forms := []string{value, base64.StdEncoding.EncodeToString([]byte(value))}
		if backslashes {
			quoted := strconv.Quote(value)
			encoded, _ := json.Marshal(value) // a string always encodes
			forms = append(forms, quoted[1:len(quoted)-1], string(encoded[1:len(encoded)-1]))
		}
		if query {
			forms = append(forms, url.QueryEscape(value))
		}
		for _, form := range forms {
			if strings.Contains(text, form) {
				found = append(found, form)
			}
		}
	}
	// A secret may be only a part of what was encoded, as in user:password.
	for _, run := range base64Run.FindAllString(text, -1) {
		decoded, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(run, "=")) // as far as it goes
		for value := range s.values {
			if bytes.Contains(decoded, []byte(value)) {
				found = append(found, run)
				break
			}
		}
	}
	// Longest first, so that a secret that contains another leaves no remainder.
	slices.SortFunc(found, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	for _, form := range found {
		text = strings.ReplaceAll(text, form, Masked)
	}
	return text
}

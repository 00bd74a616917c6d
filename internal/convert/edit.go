package convert

import (
	"bytes"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"holdfast/internal/object"
)

// edit returns the file's new content, once that has been read back and found to have lost nothing.
func (f *file) edit() (Edit, error) {
	content, _ := object.UTF8(f.data) // the file has parsed
	before, after := string(content), f.render()
	if at, ok := f.survives(after); !ok {
		return Edit{}, fmt.Errorf("%s: the file is laid out in a way that cannot be edited safely; write it as plain block YAML, and run this again", at)
	}
	return Edit{File: f.name, Created: f.created, Before: f.data, After: encodeLike(f.data, after), Diff: f.diff(before, after)}, nil
}

// survives reports whether a text still has the file's comments, and all of its objects that was not meant to change.
func (f *file) survives(after string) (object.Origin, bool) {
	if f.stuck != nil {
		return f.at(f.stuck), false
	}
	start := object.Origin{File: f.name, Line: 1}
	documents, err := object.Documents(f.name, []byte(after))
	if err != nil || slices.ContainsFunc(f.knownComments(), func(comment string) bool { return !strings.Contains(after, comment) }) {
		return start, false
	} else if isKustomization(f.name) {
		return start, len(documents) == 1
	}
	decoded, err := object.Decode(f.name, []byte(after), object.Helm)
	if err != nil {
		return start, false
	}
	for _, was := range f.items {
		want := untouched(was.Object, was.converted)
		if !slices.ContainsFunc(decoded.Manifests, func(now object.Manifest) bool {
			return reflect.DeepEqual(want, untouched(now.Object, was.converted))
		}) {
			return was.at(), false
		}
	}
	return start, true
}

// untouched returns an object without the parts that a conversion may change.
func untouched(obj *object.Object, release bool) map[string]any {
	rest := obj.DeepCopy().Object
	for key := range object.Map(rest, "metadata", "annotations") {
		if oldName.MatchString(key) || imagePathKey.MatchString(key) || key == object.ReconcileDisabled.Key {
			unstructured.RemoveNestedField(rest, "metadata", "annotations", key)
		}
	}
	if len(object.Map(rest, "metadata", "annotations")) == 0 {
		unstructured.RemoveNestedField(rest, "metadata", "annotations")
	}
	unstructured.RemoveNestedField(rest, "metadata", "namespace")
	unstructured.RemoveNestedField(rest, "spec", "replicas")
	if dropOrders(rest); release {
		rest["apiVersion"], rest["spec"] = helmAPI, object.Map(rest, "spec")["values"]
	}
	return rest
}

func dropOrders(fields map[string]any) {
	for key := range fields {
		if strings.HasPrefix(key, orderDirective) {
			delete(fields, key)
		}
		dropOrders(object.Map(fields, key))
		for _, child := range object.Maps(fields, key) {
			dropOrders(child)
		}
	}
}

// encodeLike gives a text the byte-order mark and the encoding of a file.
func encodeLike(data []byte, text string) []byte {
	encoding := unicode.UTF8
	switch {
	case bytes.HasPrefix(data, []byte("\xef\xbb\xbf")):
		encoding = unicode.UTF8BOM
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		encoding = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		encoding = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	encoded, _ := encoding.NewEncoder().Bytes([]byte(text)) // these encode any text
	return encoded
}

var (
	urlLogin = regexp.MustCompile(`(https?://)[^/\s]*@`)
	urlQuery = regexp.MustCompile(`(https?://[^\s?]*\?)[^\s"']*`)
)

// diff has no context, since the next line may be a password.
func (f *file) diff(before, after string) (lines []string) {
	if f.origins != nil && slices.ContainsFunc(f.items, func(i *item) bool { return i.GetKind() == object.Secret.Kind }) {
		return []string{"(not shown, since the file is laid out anew and holds a Secret)"}
	}
	split := func(text string) (lines []string) {
		for text := range strings.Lines(text) {
			lines = append(lines, strings.TrimRight(text, "\r\n")+"\n")
		}
		return lines
	}
	text, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{A: split(before), B: split(after)}) // it writes to memory
	return strings.Split(strings.TrimSuffix(maskURLs(text), "\n"), "\n")
}

func maskURLs(text string) string {
	return urlQuery.ReplaceAllString(urlLogin.ReplaceAllString(text, "${1}"+object.Masked+"@"), "${1}"+object.Masked)
}

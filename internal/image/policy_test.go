package image

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"sigs.k8s.io/yaml"
)

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// matches takes a want that starts with ! for a part of an error.
func matches(got string, err error, want string) bool {
	if part, isError := strings.CutPrefix(want, "!"); isError {
		return err != nil && strings.Contains(err.Error(), part)
	}
	return err == nil && got == want
}

func TestLatest(t *testing.T) {
	for _, c := range []struct{ spec, tags, want string }{
		{`policy: {semver: {range: 1.x}}`, "1.9.0 1.10.0 2.0.0 latest 1.11.0-rc.1", "1.10.0"},
		{`policy: {semver: {range: '>=1.0.0-0'}}`, "v1.0.0 v1.1.0-rc.2 v1.1.0-rc.10 20240131 3.1", "v1.1.0-rc.10"},
		{`policy: {semver: {range: '*'}}`, "2024.01.31 2024.02.01", "2024.02.01"},
		{`policy: {semver: {range: '*'}}`, "1.0.0 v1.0.0", "v1.0.0"},
		{`policy: {semver: {range: 1.x}}, filterTags: {pattern: '^(.*)-alpine$', extract: $1}`, "1.2.0-alpine 1.3.0", "1.2.0-alpine"},
		{`policy: {alphabetical: {}}`, "a c b", "c"},
		{`policy: {alphabetical: {order: desc}}`, "b a c", "a"},
		{`policy: {numerical: {order: desc}}`, "10 9 9.5", "9"},
		{`policy: {numerical: {}}, filterTags: {pattern: '^main-\w+-(?P<at>\d+)', extract: $at}`, "main-f-1700000000000000001 main-a-1700000000000000002 dev-a-9", "main-a-1700000000000000002"},
		{`policy: {numerical: {}}`, "1 NaN", "!the tag NaN"},
		{`policy: {semver: {range: 3.x}}`, "1.0.0", "!no tag is a version"},
		{`policy: {semver: {range: new}}`, "1.0.0", "!is not a range"},
		{`policy: {alphabetical: {}}, filterTags: {pattern: x}`, "a", "!no tag matches"},
		{`policy: {alphabetical: {}}, filterTags: {pattern: a, extract: $b}`, "a", "!gives nothing"},
		{`policy: {alphabetical: {}}, filterTags: {pattern: (}`, "a", "!spec.filterTags.pattern"},
		{`policy: {alphabetical: {}}`, "", "!no tags"},
		{`policy: {}`, "a", "!spec.policy is empty"},
	} {
		for tags, round := strings.Fields(c.tags), 0; round < 2; round++ {
			var got string
			policy, err := NewPolicy(decoded[reflectorv1.ImagePolicySpec](t, c.spec))
			if slices.Reverse(tags); err == nil {
				got, err = policy.Latest(tags)
			}
			if !matches(got, err, c.want) {
				t.Errorf("%s of %v: got %q, %v; want %q", c.spec, tags, got, err, c.want)
			}
		}
	}
}

func TestExclusion(t *testing.T) {
	exclusion, err := NewExclusion([]string{`\.sig$`, "^old"})
	if got := fmt.Sprint(exclusion.Keep([]string{"a", "b.sig", "old1", "c", "a", "", "x\ny: z"})); !matches(got, err, "[c a]") {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := NewExclusion([]string{"a", "("}); !matches("", err, "!spec.exclusionList[1]") {
		t.Errorf("got %v", err)
	}
}

func TestRoute(t *testing.T) {
	for _, c := range []struct{ ref, push, want string }{
		{"", "", "master"},
		{"name: refs/heads/main", "", "main"},
		{"tag: v1", "branch: auto", "auto"},
		{"branch: main", "refspec: 'HEAD:refs/for/main'", "refs/for/main"},
		{"branch: main", "refspec: 'refs/heads/main:refs/heads/auto'", "auto"},
		{"branch: main", "branch: auto, refspec: 'auto:main'", "auto and refs/heads/main"},
		{"branch: main", "branch: auto, refspec: 'HEAD:auto'", "auto"},
		{"branch: main, tag: v1", "", "!not a branch"},
		{"branch: main", "refspec: 'refs/heads/*:refs/heads/*'", "!does not lead"},
		{"branch: main", "refspec: '+HEAD:main'", "!does not lead"},
		{"branch: main", "refspec: 'HEAD:'", "!cannot be the name"},
		{"branch: main", "branch: a b", "!cannot be the name"},
	} {
		route, err := RouteOf(decoded[sourcev1.GitRepositoryRef](t, c.ref), decoded[automationv1.PushSpec](t, c.push))
		if !matches(route.String(), err, c.want) {
			t.Errorf("%s with %s: got %q, %v; want %q", c.ref, c.push, route, err, c.want)
		}
	}
}

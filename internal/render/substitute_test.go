package render

import (
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
)

func TestSubstitution(t *testing.T) {
	in := KustomizationSpec{
		Spec:      kustomizev1.KustomizationSpec{PostBuild: &kustomizev1.PostBuild{Substitute: map[string]string{"N": "3"}}},
		Variables: map[string]string{"N": "1", "ID": "007", "FLAG": "no", "LIST": "[a, b]", "Q": `"`, "ODD": "a: b #c", "LINES": "a\nb\n", "EMPTY": "", "CUT": `"a" #b`, "MORE": "[a] b"},
	}
	for _, test := range []struct{ kind, field, want string }{
		{"Cone", `v: ${N}`, `"v":3`},
		{"Cone", `v: "${N}"`, `"v":"3"`},
		{"Cone", `v: "${ID}"`, `"v":"007"`},
		{"Cone", `v: '${FLAG}'`, `"v":"no"`},
		{"Cone", `v: ${FLAG}`, `"v":false`},
		{"Cone", `v: ${LIST}`, `"v":["a","b"]`},
		{"Cone", `v: ${Q}${ID}${Q}`, `"v":"007"`},
		{"Cone", `v: ${ODD}`, `"v":"a: b #c"`},
		{"Cone", `v: ${CUT}`, `"v":"\"a\" #b"`},
		{"Cone", `v: ${MORE}`, `"v":"[a] b"`},
		{"Cone", "values:\n  annotations:\n    v: ${FLAG}", `"v":false`},
		{"Cone", `v: ${LINES}`, `"v":"ab"`},
		{"Cone", `v: ${EMPTY:=x}-${UNSET:-y}`, `"v":"x-y"`},
		{"Cone", `${ID}: v`, `"007":"v"`},
		{"Cone", "v: |\n  ${N}", `"v":"3\n"`},
		{"Cone", `v: 'echo $${PATH} $HOME'`, `"v":"echo ${PATH} $HOME"`},
		{"Cone", `v: 'cd ${WORKDIR}'`, `error: a.yaml:1: Cone a: the variable WORKDIR is not set`},
		{"Cone", `v: 'cd ${WORKDIR}'`, `write $${…}`},
		{"Cone", `v: '${'`, `cannot be read as a variable`},
		{"Cone", "  labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}\nv: ${UNSET}", `"v":"${UNSET}"`},
		{"Cone", "  labels:\n    n: ${N}", `"n":"3"`},
		{"ConfigMap", "data:\n  v: ${ID}", `"v":"007"`},
	} {
		files := folder("a.yaml", "apiVersion: v1\nkind: "+test.kind+"\nmetadata:\n  name: a\n"+test.field+"\n")
		if got := lines(Kustomization(files, in)); !strings.Contains(got, test.want) {
			t.Errorf("%s gives %s, want %s", test.field, got, test.want)
		}
	}
}

func TestNoVariablesMeansNoSubstitution(t *testing.T) {
	files := folder("a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {v: '${X:=default}'}}")
	for strategy, want := range map[kustomizev1.SubstituteStrategy]string{"": `"${X:=default}"`, kustomizev1.SubstituteStrategyAlways: `"default"`} {
		in := KustomizationSpec{Spec: kustomizev1.KustomizationSpec{PostBuild: &kustomizev1.PostBuild{SubstituteStrategy: strategy}}}
		if got := lines(Kustomization(files, in)); !strings.Contains(got, want) {
			t.Errorf("the strategy %q gives %s, want %s", strategy, got, want)
		}
	}
}

func TestQuotesSurviveAPatch(t *testing.T) {
	files := folder("a.yaml", "apiVersion: v1\nkind: Cone\nmetadata: {name: a}\nquoted: \"${N}\"\nbare: x${N}\nnumber: ${M}",
		"kustomization.yaml", `{resources: [a.yaml], patches: [{target: {kind: Cone}, patch: '[{"op":"add","path":"/v","value":1}]'}]}`)
	in := KustomizationSpec{Spec: kustomizev1.KustomizationSpec{PostBuild: &kustomizev1.PostBuild{}}, Variables: map[string]string{"N": "3", "M": "4"}}
	if got := lines(Kustomization(files, in)); !strings.Contains(got, `"number":4,"quoted":"3"`) {
		t.Errorf("got %s", got)
	}
}

package client

import (
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/google/go-cmp/cmp"

	"holdfast/internal/object"
	"holdfast/internal/render"
)

func TestValuesNameTheirOriginAndHideSecrets(t *testing.T) {
	from := func(kind, path, text string) render.ValuesSource {
		return render.ValuesSource{ValuesReference: meta.ValuesReference{Kind: kind, Name: "v", TargetPath: path}, Text: []byte(text)}
	}
	secrets := &object.Secrets{}
	secrets.Add("substituted")
	got, err := traceValues([]render.ValuesSource{
		from("ConfigMap", "", "{size: 1, db: {host: a, pin: 0}, list: [a, b]}"), from("Secret", "", "db: {pin: 12}"), from("Secret", "list[1]", "x"),
	}, []byte(`{"size": 2, "url": "me:substituted@host"}`), secrets)
	want := []Value{
		{"db.host", `"a"`, "ConfigMap/v"}, {"db.pin", "***", "Secret/v"}, {"list", "***", "several"}, {"size", "2", "spec.values"}, {"url", `"me:***@host"`, "spec.values"},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

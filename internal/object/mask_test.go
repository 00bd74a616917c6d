package object

import "testing"

func TestMask(t *testing.T) {
	for _, test := range []struct {
		name       string
		secrets    any
		text, want string
	}{
		{"every time", "hunter2", "hunter2 is not hunter2", "*** is not ***"},
		{"quoted", `pass"word`, `got "pass\"word"`, `got "***"`},
		{"through toJson", "a&b<c>\a", `{"p":"a\u0026b\u003cc\u003e\u0007"}`, `{"p":"***"}`},
		{"through urlquery", "p@ss/w&rd", "db://u:p%40ss%2Fw%26rd@host", "db://u:***@host"},
		{"through urlquery, with only spaces", "open sesame", "?p=open+sesame", "?p=***"},
		{"in base64", "hunter2", "got aHVudGVyMg==", "got ***"},
		{"in base64 with its newline", "hunter2\n", "got aHVudGVyMgo=", "got ***"},
		{"one line of several", "line one\n  line two\n", "near line two", "near ***"},
		{"one inside another", []any{"hunter2", "hunter2-admin"}, "hunter2-admin", "***"},
		{"short values stay", []any{"true", int64(80), "12345"}, "true 80 12345", "true 80 ***"},
		{"numbers, and no keys", map[string]any{"number": int64(123456), "float": 1e21}, "number 123456 1e+21", "number *** ***"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var secrets, restored Secrets
			secrets.AddLeaves(test.secrets)
			check(t, test.want, secrets.Mask(test.text))
			restored.Add(secrets.Values()...)
			check(t, test.want, restored.Mask(test.text))
		})
	}
}

func TestOnlySecretsAreMasked(t *testing.T) {
	for kind, want := range map[string]string{"Secret": "*** ***", "ConfigMap": "hunter2 swordfish"} {
		var secrets Secrets
		secrets.AddObject(&Object{Object: map[string]any{
			"apiVersion": "v1", "kind": kind, "data": map[string]any{"a": "aHVudGVyMg=="}, "stringData": map[string]any{"b": "swordfish"},
		}})
		check(t, want, secrets.Mask("hunter2 swordfish"))
	}
}

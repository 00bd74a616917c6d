package render

import (
	"encoding/base64"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
)

// The files in testdata/sops were encrypted by the sops command, for the two throwaway keys beside them.
func sopsFolder(t *testing.T, keys ...string) (fstest.MapFS, KustomizationSpec) {
	files, dir := fstest.MapFS{}, os.DirFS("testdata/sops")
	if err := fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = &fstest.MapFile{}
			files[name].Data, err = fs.ReadFile(dir, name)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	in := KustomizationSpec{Spec: kustomizev1.KustomizationSpec{Decryption: &kustomizev1.Decryption{Provider: "sops"}}, Keys: map[string][]byte{}}
	for _, name := range keys {
		in.Keys[name] = files[name].Data
	}
	return files, in
}

func TestEachFileIsDecryptedAsItIsRead(t *testing.T) {
	result, err := Kustomization(sopsFolder(t, "test.agekey", "test.asc"))
	got, encoded := lines(result, err), func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for _, want := range []string{
		`{"password":"canary-patch","user":"canary-user"}`, `"TOKEN":"` + encoded("canary-env"), `"key.bin":"` + encoded("canary-binary"),
		`"config.json":"` + encoded("{\n\t\"token\": \"canary-json\"\n}"[:18]), `"app.ini":"` + encoded("[main]\ntoken = canary"),
	} {
		if !strings.Contains(got, want) || strings.Contains(got, "sops") {
			t.Errorf("got %s, want %s and no trace of SOPS", got, want)
		}
	}
	if !slices.Contains(result.Secrets, "canary-base") || !slices.Contains(result.Secrets, "canary-env") {
		t.Errorf("the values to mask are %q", result.Secrets)
	}
}

func TestEncryptedDocumentsBesidePlainOnes(t *testing.T) {
	files, in := sopsFolder(t, "test.agekey")
	sealed := strings.ReplaceAll(string(files["base/secret.yaml"].Data), "\n", "\r\n")
	inner := "{apiVersion: v1, kind: Secret, metadata: {name: inner}, data: {k: " + base64.StdEncoding.EncodeToString(files["component/key.bin"].Data) + "}}"
	got := lines(Kustomization(folder("all.yaml", configMap("a")+"---\n"+sealed+"---\n"+inner, "other.yaml", "a: ENC[AES256_GCM,x]\nsops: {mac: x}"), in))
	for _, want := range []string{`"text":"é\n"`, "canary-base", base64.StdEncoding.EncodeToString([]byte("canary-binary"))} {
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestCiphertextIsNeverAppliedAndPlaintextNeverShown(t *testing.T) {
	for want, spoil := range map[string]func(fstest.MapFS, *KustomizationSpec){
		"patch.yaml:1 is encrypted for pgp": func(_ fstest.MapFS, in *KustomizationSpec) { delete(in.Keys, "test.asc") },
		"set spec.decryption":               func(_ fstest.MapFS, in *KustomizationSpec) { in.Spec.Decryption = nil },
		"is not a private key":              func(_ fstest.MapFS, in *KustomizationSpec) { in.Keys["x.agekey"] = []byte("canary-key") },
		"not supported by Holdfast":         func(_ fstest.MapFS, in *KustomizationSpec) { in.Keys["sops.aws-kms"] = nil },
		"ciphertext without the metadata": func(files fstest.MapFS, _ *KustomizationSpec) {
			files["component/app.env"].Data = []byte("TOKEN=ENC[AES256_GCM,data:x]\n")
		},
		"kustomize cannot build": func(files fstest.MapFS, _ *KustomizationSpec) {
			files["kustomization.yaml"].Data = []byte("{resources: [base], patchesStrategicMerge: [patch.yaml], namePrefix: x, patches: [{path: patch.yaml, patch: x}]}")
		},
	} {
		files, in := sopsFolder(t, "test.agekey", "test.asc")
		spoil(files, &in)
		if got := lines(Kustomization(files, in)); !strings.Contains(got, want) || strings.Contains(got, "canary") {
			t.Errorf("got %s, want an error with %q and no value", got, want)
		}
	}
}

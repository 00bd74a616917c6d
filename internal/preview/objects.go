package preview

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	"holdfast/internal/object"
	"holdfast/internal/source"
)

func typed[T any](manifest object.Manifest) (*T, error) {
	converted := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object.Object, converted); err != nil {
		return nil, fmt.Errorf("a field has the wrong type: %w; correct it", err)
	}
	return converted, nil
}

// declare notes an object that other units may read.
func (w *Walk) declare(manifest object.Manifest, by *Unit) {
	if !Encrypted(manifest) {
		w.Secrets.AddObject(manifest.Object)
		w.declared[keyOf(by, manifest)] = manifest
	}
}

// Encrypted reports whether an object is still as SOPS wrote it.
func Encrypted(manifest object.Manifest) bool {
	return manifest.ID().Is(object.Secret) && (object.Map(manifest.Object.Object, "sops") != nil || object.Map(manifest.Object.Object, "data")["sops_mac"] != nil)
}

// find returns an object as the checkout declares it, or else as the cluster has it. It is nil if there is none.
func (w *Walk) find(id object.ID) (*object.Object, error) {
	if manifest, declared := w.declared[id]; declared {
		return manifest.Object, nil
	}
	if !w.desperate {
		return nil, errNotYet
	}
	return w.live(id)
}

func (w *Walk) live(id object.ID) (*object.Object, error) {
	if w.API == nil || id.Name == "" {
		return nil, nil
	}
	return w.API.Get(w.ctx, id, "")
}

// forgive makes an input optional if the walk has to go without it, and then returns a note.
func (w *Walk) forgive(id object.ID, optional *bool) []string {
	if _, declared := w.declared[id]; declared || !w.Forgiving || *optional {
		return nil
	}
	*optional = true
	return []string{"rendered without " + id.String() + ", which the checkout does not have in the clear"}
}

// load is find for a Flux object that has to exist.
func load[T any](w *Walk, id object.ID) (*T, error) {
	found, err := w.find(id)
	if err != nil || found == nil {
		return nil, cmp.Or(err, missing(id))
	}
	return typed[T](object.Manifest{Object: found})
}

// read is a render.Reader.
func (w *Walk) read(id object.ID) (map[string][]byte, error) { return contentOf(w.find(id)) }

func (w *Walk) readLive(id object.ID) (map[string][]byte, error) { return contentOf(w.live(id)) }

func contentOf(obj *object.Object, err error) (map[string][]byte, error) {
	if obj == nil {
		return nil, err
	}
	data := map[string][]byte{}
	for _, field := range []string{"data", "stringData"} {
		for key, value := range object.Map(obj.Object, field) {
			if data[key] = fmt.Append(nil, value); field == "data" && object.IDOf(obj).Is(object.Secret) {
				data[key], _ = base64.StdEncoding.DecodeString(string(data[key])) // the server refuses what is not
			}
		}
	}
	for _, pull := range object.Maps(obj.Object, "imagePullSecrets") {
		data[object.Text(pull, "name")] = nil
	}
	return data, nil
}

// keyring reads credentials. Where there are none to be had, the source is tried without.
func (w *Walk) keyring(namespace string) *source.Keyring {
	return &source.Keyring{Namespace: namespace, Secrets: &w.Secrets, Read: func(id object.ID) (map[string][]byte, error) {
		data, err := w.read(id)
		if data == nil && !errors.Is(err, errNotYet) {
			return map[string][]byte{}, nil
		}
		return data, err
	}}
}

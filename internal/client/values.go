package client

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/runtime"

	"holdfast/internal/object"
	"holdfast/internal/render"
)

// Value is one value that a release is given, and where that comes from. The chart's defaults are not among them.
type Value struct {
	Path   string `json:"path"`
	Value  string `json:"value"`
	Origin string `json:"origin"`
}

// values reads what the release's spec asks for now. With nil for secrets, every value is masked.
func (c *Client) values(ctx context.Context, id object.ID, secrets *object.Secrets) ([]Value, error) {
	live, err := c.api.Get(ctx, id, "")
	var r helmv2.HelmRelease
	if err != nil || live == nil || runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &r) != nil {
		return nil, err
	}
	var sources []render.ValuesSource
	for _, reference := range r.Spec.ValuesFrom {
		text, err := c.valuesText(ctx, object.ID{Kind: reference.Kind, Namespace: id.Namespace, Name: reference.Name}, reference.GetValuesKey())
		if err != nil {
			return nil, err
		} else if text != nil {
			sources = append(sources, render.ValuesSource{ValuesReference: reference, Text: text})
		}
	}
	var inline []byte
	if r.Spec.Values != nil {
		inline = r.Spec.Values.Raw
	}
	return traceValues(sources, inline, secrets)
}

func (c *Client) valuesText(ctx context.Context, id object.ID, key string) ([]byte, error) {
	live, err := c.api.Get(ctx, id, "v1")
	if err != nil || live == nil {
		return nil, err
	}
	text, found := object.Map(live.Object, "data")[key].(string)
	switch {
	case !found:
		return nil, nil
	case id.Is(object.Secret):
		return base64.StdEncoding.DecodeString(text)
	}
	return []byte(text), nil
}

// traceValues merges values, and names for each the last source that has it so.
func traceValues(sources []render.ValuesSource, inline []byte, secrets *object.Secrets) (traced []Value, err error) {
	known := cmp.Or(secrets, &object.Secrets{})
	merged, err := render.Values(sources, inline, known)
	if err != nil {
		return nil, errors.New(known.Mask(err.Error()))
	}
	all, origins := leaves("", merged), map[string]string{}
	trace := func(origin string, own map[string]any, _ error) {
		for path, value := range leaves("", own) {
			if all[path] == value {
				origins[path] = origin
			}
		}
	}
	for _, from := range sources {
		own, err := render.Values([]render.ValuesSource{from}, nil, known)
		trace(from.Kind+"/"+from.Name, own, err)
	}
	own, err := render.Values(nil, inline, known)
	trace("spec.values", own, err)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		// A list that several sources have built up has no one origin, and may hold a Secret's part.
		value := Value{Path: known.Mask(path), Value: fmt.Sprintf("%.300s", known.Mask(all[path])), Origin: cmp.Or(origins[path], "several")}
		if secrets == nil || origins[path] == "" || strings.HasPrefix(origins[path], object.Secret.Kind+"/") {
			value.Value = object.Masked
		}
		traced = append(traced, value)
	}
	return traced, nil
}

// leaves gives each value that is no map as JSON, by its path.
func leaves(prefix string, values map[string]any) map[string]string {
	flat := map[string]string{}
	for key, value := range values {
		if inner, isMap := value.(map[string]any); isMap && len(inner) > 0 {
			maps.Copy(flat, leaves(prefix+key+".", inner))
		} else {
			text, _ := json.Marshal(value) // it was decoded from YAML
			flat[prefix+key] = string(text)
		}
	}
	return flat
}

package convert

import (
	"fmt"
	"path"
	"slices"
)

// planValues keeps the sources of values in their order. One that a person has yet to provide is never optional, so
// the release waits for it and does not go out with other values.
func (r *release) planValues() {
	for i, secret := range r.old.ValueFileSecrets {
		r.valuesFrom("Secret", oldReference{Name: secret.Name}, fmt.Sprintf("valueFileSecrets[%d]", i))
	}
	var files []oldReference
	objects := len(r.old.ValueFileSecrets)
	for i, source := range r.old.ValuesFrom {
		named := []*oldReference{source.ConfigMapKeyRef, source.SecretKeyRef, source.ExternalSourceRef, source.ChartFileRef}
		switch field := fmt.Sprintf("valuesFrom[%d]", i); {
		case len(slices.DeleteFunc(named, func(ref *oldReference) bool { return ref == nil })) > 1:
			r.refuse(r.atField(field), "spec.%s names several sources; keep the one that is meant, or give each an entry of its own", field)
		case source.ConfigMapKeyRef != nil:
			r.valuesFrom("ConfigMap", *source.ConfigMapKeyRef, field)
		case source.SecretKeyRef != nil:
			r.valuesFrom("Secret", *source.SecretKeyRef, field)
		case source.ExternalSourceRef != nil:
			name := fmt.Sprintf("%s-values-%d", r.GetName(), i+1)
			r.valuesFrom("ConfigMap", oldReference{Name: name}, field)
			r.note(r.atField(field), "values are not fetched from a URL; save those of %s in the ConfigMap %s as values.yaml, and until then the release is not touched", maskURLs(source.ExternalSourceRef.URL), r.local(name))
		case source.ChartFileRef != nil:
			if files = append(files, *source.ChartFileRef); objects > 0 {
				r.spec.flag("suspend", true)
				r.note(r.atField(field), "%s won over the sources before it and now they win, so the release is suspended; take out of them what the file also sets, and remove suspend", source.ChartFileRef.Path)
			}
			continue
		default:
			r.refuse(r.atField(field), "spec.%s names no source; remove it", field)
		}
		objects++
	}
	r.valuesFiles(files)
}

func (r *release) valuesFrom(kind string, ref oldReference, field string) {
	if ref.Name == "" {
		r.refuse(r.atField(field), "spec.%s has no name; give it one", field)
	}
	name := r.nearby(ref, kind, field)
	r.spec.in("valuesFrom.-").set("kind", kind).set("name", name).set("valuesKey", ref.Key).flag("optional", ref.Optional && name == ref.Name)
}

// valuesFiles lists the chart's own values first, since the list replaces them. In Git, paths start at the repository.
func (r *release) valuesFiles(files []oldReference) {
	if files == nil {
		return
	}
	dir := cleanPath(r.old.Chart.Path)
	for _, file := range append([]oldReference{{Path: "values.yaml"}}, files...) {
		r.spec.set("chart.spec.valuesFiles.-", path.Join(dir, file.Path))
	}
	optional := slices.ContainsFunc(files, func(file oldReference) bool { return file.Optional })
	r.spec.flag("chart.spec.ignoreMissingValuesFiles", optional)
	if optional && slices.ContainsFunc(files, func(file oldReference) bool { return !file.Optional }) {
		r.note(r.atField("valuesFrom"), "chart files are optional all together or not at all, and now all are; remove ignoreMissingValuesFiles if they all exist")
	}
}

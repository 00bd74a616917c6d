package convert

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"holdfast/internal/object"
)

// annotation is one of Flux v1's, on the object or on a patch of it.
type annotation struct {
	entry
	of *item
}

func (a annotation) text() string { return text(a.value) }

func (a annotation) at() object.Origin { return a.of.file.at(a.key) }

// policiesOf reads the annotations of an object and its patches, by their names without a prefix. The last one wins.
func policiesOf(layers ...*item) map[string]annotation {
	policies := map[string]annotation{}
	for _, i := range layers {
		for _, e := range writtenOut(i.find("metadata", "annotations").value) {
			switch prefix, name, _ := strings.Cut(e.key.Value, "/"); {
			case prefix == "fluxcd.io" || prefix == "flux.weave.works":
				policies[name] = annotation{e, i}
			case prefix == "filter.fluxcd.io":
				policies["tag."+name] = annotation{e, i}
			case imagePathKey.MatchString(e.key.Value):
				policies[e.key.Value] = annotation{e, i}
			}
		}
	}
	return policies
}

var namespacedKinds = []string{
	"ConfigMap", "CronJob", "DaemonSet", "Deployment", "HorizontalPodAutoscaler", "Ingress", "Job", "NetworkPolicy", "PersistentVolumeClaim",
	"Pod", "PodDisruptionBudget", "Role", "RoleBinding", "SealedSecret", "Secret", "Service", "ServiceAccount", "StatefulSet",
}

// convertObjects makes up for the ways in which fluxd applied any object differently.
func (c *conversion) convertObjects() {
	for _, i := range c.items {
		if !c.synced(i.file.name) {
			continue
		}
		c.convertIgnore(i)
		if c.layout.patches[i.file.name] {
			dropOrderDirectives(i)
		} else if i.GetNamespace() == "" && slices.Contains(namespacedKinds, i.GetKind()) &&
			!slices.ContainsFunc(c.layout.settings(i.file.name), func(s setting) bool { return s.namespace != "" }) {
			c.note(i.at("metadata"), "%s %s names no namespace, and fluxd put it in %s; name that here", i.GetKind(), i.GetName(), c.defaultNamespace())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		if f := c.files[name]; len(f.items) > 0 && c.synced(name) {
			if _, err := object.Decode(name, f.data, object.Kustomize); err != nil {
				c.obstacle(object.Origin{File: name}, "fluxd read this file, and a Kustomization would not (%v)", err)
			}
		}
	}
}

func (c *conversion) convertIgnore(i *item) {
	ignore, ok := policiesOf(i)["ignore"]
	switch value := ignore.text(); {
	case !ok || value != "true" && value != "sync_only" || object.ReconcileDisabled.On(i.Object):
	case !i.editable("metadata", "annotations"):
		c.obstacle(ignore.at(), "%s %s was ignored and would now be applied: %s", i.GetKind(), i.GetName(), whyNotEditable)
	default:
		i.file.replace(ignore.entry, object.ReconcileDisabled.Key+": "+object.ReconcileDisabled.Value)
		if value == "sync_only" {
			c.note(ignore.at(), "an object that is not applied is not pruned either; delete it by hand when it leaves the repository")
		}
	}
}

func dropOrderDirectives(i *item) {
	walk(i.find("spec").value, func(node *yaml.Node) {
		for _, e := range entries(node) {
			if !strings.HasPrefix(e.key.Value, orderDirective) || node.Style != 0 || len(node.Content) == 2 {
				continue
			}
			// As the first key of a list's item, it leaves its dash behind.
			if head := i.file.bare(e.key.Line)[:e.key.Column-1]; strings.TrimSpace(head) != "" {
				c := i.file.change(e.key.Line)
				c.above = append(c.above, strings.TrimRight(head, " "))
			}
			i.file.replace(e)
		}
	})
}

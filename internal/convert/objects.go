package convert

import (
	"cmp"
	"maps"
	"path"
	"regexp"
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
	for dir, o := range c.layout.overlays {
		if c.synced(o.file.name) {
			c.reportIgnores(dir, o)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		if c.inPlainTarget(name) {
			c.convertBooleans(c.files[name])
		}
		if f := c.files[name]; len(f.items) > 0 && c.synced(name) {
			if _, err := object.Decode(name, f.data, object.Kustomize); err != nil {
				c.obstacle(object.Origin{File: name}, "fluxd read this file, and a Kustomization would not (%v)", err)
			}
		}
	}
}

// convertBooleans keeps the meaning of a bare yes or off in a file that kustomize did not read before.
func (c *conversion) convertBooleans(f *file) {
	var found []*yaml.Node
	for _, i := range f.items {
		// A release is converted or left as a whole. The other kinds, like metadata, take only text.
		if i.isOldRelease() || i.GetAPIVersion() == "v1" && (i.GetKind() == "ConfigMap" || i.GetKind() == object.Secret.Kind) {
			continue
		}
		for _, e := range entries(i.node) {
			if e.key.Value != "metadata" && e.key.Value != "sops" {
				found = append(found, bareBooleans(e.value)...)
			}
		}
	}
	// An object that is listed again through an alias has the same nodes.
	slices.SortFunc(found, func(a, b *yaml.Node) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	if found = slices.Compact(found); !f.encrypted() {
		f.spellBooleans(found)
		return
	}
	for _, node := range found {
		c.note(f.at(node), "fluxd read this %s as a boolean, and it is now text; write %s with sops", node.Value, oldBooleans[strings.ToLower(node.Value)])
	}
}

// oldIgnore also matches the key in a JSON patch's path.
var oldIgnore = regexp.MustCompile(`(^|[^.\w])(fluxcd\.io|flux\.weave\.works)(/|~1)ignore\b`)

// reportIgnores finds the annotation where an overlay sets it, other than by a patch that is an object in a file.
func (c *conversion) reportIgnores(dir string, o *overlay) {
	const advice = "this ignore annotation no longer has an effect, and is not rewritten here; use %s with the value %s, or enabled in place of false"
	names := func(node *yaml.Node) bool { return oldIgnore.MatchString(node.Value) }
	search := func(f *file) {
		for _, document := range f.documents {
			walk(document, func(node *yaml.Node) {
				if names(node) {
					c.obstacle(f.at(node), advice, object.ReconcileDisabled.Key, object.ReconcileDisabled.Value)
				}
			})
		}
	}
	search(o.file)
	for _, name := range o.patches {
		if f := c.files[name]; f != nil && len(f.items) == 0 {
			search(f)
		}
	}
	for _, rule := range o.list("transformers") {
		for name := range c.layout.reads(path.Join(dir, text(rule))) {
			if f := c.files[name]; f != nil {
				search(f)
			}
		}
	}
}

// reconcileEnabled is how a patch takes back its base's [object.ReconcileDisabled].
var reconcileEnabled = object.Switch{Key: object.ReconcileDisabled.Key, Value: "enabled"}

func (c *conversion) convertIgnore(i *item) {
	ignore, ok := policiesOf(i)["ignore"]
	value := ignore.text()
	ignored := value == "true" || value == "sync_only"
	switch {
	case !ok || object.ReconcileDisabled.On(i.Object):
	case !ignored && (!c.layout.patches[i.file.name] || reconcileEnabled.On(i.Object)):
	case !ignored && !i.editable("metadata", "annotations"):
		c.obstacle(ignore.at(), "this patch would no longer have an ignored %s %s applied: %s", i.GetKind(), i.GetName(), whyNotEditable)
	case !ignored:
		i.file.replace(ignore.entry, reconcileEnabled.Key+": "+reconcileEnabled.Value)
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

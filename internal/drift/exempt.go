package drift

import (
	"encoding/base64"
	"encoding/pem"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/object"
)

const (
	whyAutoscaled = "an autoscaler sets it"
	whyRouted     = "Flagger routes this Service"
	whyInjected   = "the CA bundle is injected"
	whyForeign    = "a controller added the list item, and its own value is not known"
)

var (
	replicasPath = Fields("spec", "replicas")
	clusterRole  = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
)

// exemption is a part of an object that is not drift, and that a write leaves as it is.
type exemption struct {
	path Path
	why  string
}

type exemptions []exemption

// why returns the reason that path is exempt in any of the objects, or "".
func (all exemptions) why(path Path, objects ...*object.Object) string {
	for _, e := range all {
		if slices.ContainsFunc(objects, func(obj *object.Object) bool { return path.within(e.path, obj.Object) }) {
			return e.why
		}
	}
	return ""
}

// exempt lists the exemptions of a live object.
func exempt(applied Applied, live *object.Object, all owners, rules Rules) exemptions {
	var found exemptions
	add := func(why string, paths ...Path) {
		for _, path := range paths {
			found = append(found, exemption{path, why})
		}
	}
	add("a restart must not be repeated",
		Fields("spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"))
	if rules.Scaler.Autoscaled && !stranded(live, rules.Scaler) {
		add(whyAutoscaled, replicasPath)
	}
	if rules.Scaler.Routed {
		add(whyRouted, Fields("spec", "selector"), Fields("spec", "ports"))
	}
	if aggregates(applied.Manifest) {
		add("the role is aggregated", Fields("rules"))
	}
	for _, path := range caBundles(live) {
		author := all.author(path, rules.Manager).Manager
		if path.get(applied.Manifest.Object) == nil || author != "" && !rules.Hands.Has(author) {
			add(whyInjected, path)
		}
	}
	for _, hooked := range applied.Hooked {
		if equal(hooked.content(), hooked.Path.get(live.Object)) || hooked.Path.isOrder() && hooked.Path.inOrder(hooked.content(), live.Object) {
			add("a hook did it", hooked.Path)
		}
	}
	for _, path := range controls(live) {
		if path.get(applied.Manifest.Object) == nil {
			add("it is a control, not content", path)
		}
	}
	for _, rule := range rules.Ignore {
		if rule.matches(applied.Manifest) {
			add("an ignore rule covers it", rule.paths...)
		}
	}
	add(whyForeign, inForeignItems(applied.Manifest, all, rules)...)
	return found
}

// inForeignItems lists the fields that hands wrote in a controller's list items.
// Such a field may have replaced one that the item cannot do without, as an
// injected container's image, so removing it could fail every write to the object.
func inForeignItems(manifest *object.Object, all owners, rules Rules) []Path {
	controlled, owned := all.union(rules.isController), all.union(everyone)
	byHand := all.union(func(o owner) bool { return rules.Hands.Has(o.Manager) })
	return slices.DeleteFunc(paths(byHand.Difference(controlled)), func(path Path) bool {
		foreign := false
		for i, step := range path {
			if item := path[:i+1]; step.FieldName == nil && item.get(manifest.Object) == nil {
				if foreign = has(controlled, item); !foreign {
					break
				}
			}
		}
		return !foreign || !below(owned, path).Empty()
	})
}

func scaledToZero(live *object.Object) bool { return equal(replicasPath.get(live.Object), int64(0)) }

// stranded reports whether a workload is at zero under an HPA that will not bring it back.
func stranded(live *object.Object, scaler Scaler) bool { return scaler.Floor > 0 && scaledToZero(live) }

func aggregates(obj *object.Object) bool {
	return object.IDOf(obj).Is(clusterRole) && obj.Object["aggregationRule"] != nil
}

var controlPrefixes = []string{
	"holdfast.dev/", "reconcile.fluxcd.io/", object.HelmKeep.Key, object.HelmDriftDisabled.Key,
	object.PruneDisabled.Key, object.ReconcileDisabled.Key, object.ApplyMerge.Key, object.ForceEnabled.Key,
}

// controls lists the fields by which people steer an object's life cycle.
func controls(live *object.Object) []Path {
	var found []Path
	if strings.HasSuffix(object.IDOf(live).Group, ".fluxcd.io") {
		found = append(found, Fields("spec", "suspend"))
	}
	for _, field := range []string{"labels", "annotations"} {
		for key := range object.Map(live.Object, "metadata", field) {
			if slices.ContainsFunc(controlPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
				found = append(found, Fields("metadata", field, key))
			}
		}
	}
	for _, finalizer := range live.GetFinalizers() {
		found = append(found, Fields("metadata", "finalizers").with(member(finalizer)))
	}
	for _, reference := range live.GetOwnerReferences() {
		found = append(found, Fields("metadata", "ownerReferences").with(keyed("uid", string(reference.UID))))
	}
	return found
}

// caBundles lists the places of an object where an injector puts a certificate.
func caBundles(obj *object.Object) []Path {
	switch id := object.IDOf(obj); {
	case id.Is(object.CRD):
		return []Path{Fields("spec", "conversion", "webhook", "clientConfig", "caBundle")}
	case id.Group == "apiregistration.k8s.io":
		return []Path{Fields("spec", "caBundle")}
	case id.Group == "admissionregistration.k8s.io":
		var found []Path
		for _, webhook := range object.Maps(obj.Object, "webhooks") {
			item := Fields("webhooks").with(keyed("name", object.Text(webhook, "name")))
			found = append(found, item.with(Fields("clientConfig", "caBundle")...))
		}
		return found
	}
	return nil
}

// Normalize removes from a manifest what must never be sent, and spells a
// Secret as the server stores it.
func Normalize(manifest *object.Object) {
	content := manifest.Object
	for _, field := range []string{"creationTimestamp", "resourceVersion", "uid", "generation", "managedFields", "selfLink"} {
		delete(object.Map(content, "metadata"), field)
	}
	if aggregates(manifest) {
		delete(content, "rules")
	}
	for _, path := range caBundles(manifest) {
		encoded, _ := path.get(content).(string)
		bundle, _ := base64.StdEncoding.DecodeString(encoded)
		if block, _ := pem.Decode(bundle); block == nil {
			path.set(content, nil)
		}
	}
	if object.IDOf(manifest).Is(object.Secret) {
		moveStringData(content)
	}
}

// moveStringData is needed because stringData is never stored: a key that was
// applied through it has no owner, and would outlive its removal from Git.
func moveStringData(content map[string]any) {
	plain := object.Map(content, "stringData")
	for key, value := range plain {
		if text, isText := value.(string); isText || value == nil {
			Fields("data", key).set(content, base64.StdEncoding.EncodeToString([]byte(text)))
			delete(plain, key)
		}
	}
	if len(plain) == 0 && plain != nil {
		delete(content, "stringData")
	}
}

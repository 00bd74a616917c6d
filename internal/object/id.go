package object

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ID names an object. It has no version: one object answers to several.
type ID struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Kinds that more than one package treats specially.
var (
	Namespace      = schema.GroupKind{Kind: "Namespace"}
	Secret         = schema.GroupKind{Kind: "Secret"}
	ConfigMap      = schema.GroupKind{Kind: "ConfigMap"}
	ServiceAccount = schema.GroupKind{Kind: "ServiceAccount"}
	Pod            = schema.GroupKind{Kind: "Pod"}
	Deployment     = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	Job            = schema.GroupKind{Group: "batch", Kind: "Job"}
	CRD            = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

	Kustomization  = schema.GroupKind{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}
	HelmRelease    = schema.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}
	GitRepository  = SourceKind("GitRepository")
	HelmChart      = SourceKind("HelmChart")
	OCIRepository  = SourceKind("OCIRepository")
	HelmRepository = SourceKind("HelmRepository")

	Bucket            = SourceKind("Bucket")
	ExternalArtifact  = SourceKind("ExternalArtifact")
	Alert             = schema.GroupKind{Group: "notification.toolkit.fluxcd.io", Kind: "Alert"}
	Provider          = schema.GroupKind{Group: Alert.Group, Kind: "Provider"}
	Receiver          = schema.GroupKind{Group: Alert.Group, Kind: "Receiver"}
	ArtifactGenerator = schema.GroupKind{Group: "source.extensions.fluxcd.io", Kind: "ArtifactGenerator"}

	ImageRepository       = schema.GroupKind{Group: "image.toolkit.fluxcd.io", Kind: "ImageRepository"}
	ImagePolicy           = schema.GroupKind{Group: ImageRepository.Group, Kind: "ImagePolicy"}
	ImageUpdateAutomation = schema.GroupKind{Group: ImageRepository.Group, Kind: "ImageUpdateAutomation"}
)

// GeneratorOf reads the sourceRef of an ExternalArtifact in the namespace home,
// and reports whether it names an ArtifactGenerator there.
func GeneratorOf(home, apiVersion, kind, namespace, name string) (ID, bool) {
	group, _, _ := strings.Cut(cmp.Or(apiVersion, ArtifactGenerator.Group), "/")
	id := ID{Group: group, Kind: kind, Namespace: cmp.Or(namespace, home), Name: name}
	return id, id.Is(ArtifactGenerator) && id.Namespace == home
}

// SourceKind returns a kind of Flux's source group.
func SourceKind(kind string) schema.GroupKind {
	return schema.GroupKind{Group: "source.toolkit.fluxcd.io", Kind: kind}
}

// SourceID resolves a reference to a source, from an object in the given namespace.
func SourceID(from, kind, namespace, name string) ID {
	return NewID(SourceKind(kind), cmp.Or(namespace, from), name)
}

// NewID names the object of a kind.
func NewID(kind schema.GroupKind, namespace, name string) ID {
	return ID{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}
}

// IDOf returns the identity of obj.
func IDOf(obj *Object) ID {
	return NewID(obj.GroupVersionKind().GroupKind(), obj.GetNamespace(), obj.GetName())
}

// GroupKind returns the object's kind.
func (id ID) GroupKind() schema.GroupKind { return schema.GroupKind{Group: id.Group, Kind: id.Kind} }

// Is reports whether the object is of the given kind.
func (id ID) Is(kind schema.GroupKind) bool { return id.GroupKind() == kind }

// IsUnit reports whether the object declares other objects.
func (id ID) IsUnit() bool { return id.Is(Kustomization) || id.Is(HelmRelease) }

// String gives Kind/namespace/name, or Kind/name outside namespaces.
func (id ID) String() string {
	if id.Namespace == "" {
		return id.Kind + "/" + id.Name
	}
	return id.Kind + "/" + id.Namespace + "/" + id.Name
}

// Compare orders IDs as they read.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Kind, other.Kind), cmp.Compare(id.Namespace, other.Namespace),
		cmp.Compare(id.Name, other.Name), cmp.Compare(id.Group, other.Group))
}

const rbacGroup = "rbac.authorization.k8s.io"

// Inventory gives the ID as Flux writes it in status.inventory.
func (id ID) Inventory() string {
	name := id.Name
	if id.Group == rbacGroup {
		name = strings.ReplaceAll(name, ":", "__")
	}
	return strings.Join([]string{id.Namespace, name, id.Group, id.Kind}, "_")
}

// ParseInventory is the inverse of [ID.Inventory].
func ParseInventory(text string) (ID, error) {
	parts := strings.Split(text, "_")
	n := len(parts)
	if n < 4 {
		return ID{}, fmt.Errorf("inventory entry %q is not namespace_name_group_kind", text)
	}
	id := ID{Namespace: parts[0], Name: strings.Join(parts[1:n-2], "_"), Group: parts[n-2], Kind: parts[n-1]}
	if id.Group == rbacGroup {
		id.Name = strings.ReplaceAll(id.Name, "__", ":")
	}
	return id, nil
}

// OwnerLabels returns the labels that mark the objects of this unit.
func (id ID) OwnerLabels() map[string]string {
	return map[string]string{id.Group + "/name": id.Name, id.Group + "/namespace": id.Namespace}
}

// LabelledOwner returns the unit of the given kind that labels name.
func LabelledOwner(kind schema.GroupKind, labels map[string]string) (ID, bool) {
	owner := NewID(kind, labels[kind.Group+"/namespace"], labels[kind.Group+"/name"])
	return owner, owner.Name != ""
}

// Defines returns the kinds that obj makes a cluster serve, if it is a CRD.
func Defines(obj *Object) []schema.GroupVersionKind {
	var kinds []schema.GroupVersionKind
	for _, version := range Maps(obj.Object, "spec", "versions") {
		if IDOf(obj).Is(CRD) && version["served"] == true {
			kinds = append(kinds, schema.GroupVersionKind{
				Group: Text(obj.Object, "spec", "group"), Version: Text(version, "name"), Kind: Text(obj.Object, "spec", "names", "kind"),
			})
		}
	}
	return kinds
}

// Set is a set of IDs.
type Set map[ID]bool

// Sorted lists the members in the order of [ID.Compare].
func (s Set) Sorted() []ID { return slices.SortedFunc(maps.Keys(s), ID.Compare) }

// Join lists the first few items for a message and counts the rest.
func Join[T any](items []T, separator string, most int) string {
	var parts []string
	for _, item := range items[:min(most, len(items))] {
		parts = append(parts, fmt.Sprint(item))
	}
	if rest := len(items) - most; rest > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", rest))
	}
	return strings.Join(parts, separator)
}

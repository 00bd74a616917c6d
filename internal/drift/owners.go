package drift

import (
	"bytes"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"holdfast/internal/object"
)

// owner is one managedFields entry.
type owner struct {
	metav1.ManagedFieldsEntry
	fields *fieldpath.Set
}

type owners []owner

// ownersOf parses the managedFields of an object. An entry that cannot be read owns nothing.
func ownersOf(live *object.Object) owners {
	var all owners
	for _, entry := range live.GetManagedFields() {
		fields := &fieldpath.Set{}
		if entry.FieldsV1 != nil && entry.Subresource != "status" {
			fields = parseFields(entry.FieldsV1.GetRawBytes())
		}
		all = append(all, owner{entry, fields})
	}
	return all
}

func parseFields(data []byte) *fieldpath.Set {
	fields := &fieldpath.Set{}
	if fields.FromJSON(bytes.NewReader(data)) != nil {
		return &fieldpath.Set{}
	}
	return fields
}

// anonymous entries are the server's own, for fields whose author it has lost.
func (o owner) anonymous() bool {
	return o.Manager == "before-first-apply" || o.Manager == "ancient-changes"
}

func (o owner) appliesAs(manager string) bool {
	return o.Manager == manager && o.Operation == metav1.ManagedFieldsOperationApply && o.Subresource == ""
}

func (o owner) time() time.Time {
	if o.Time == nil {
		return time.Time{}
	}
	return o.Time.UTC()
}

// union returns the fields of the owners that match.
func (all owners) union(match func(owner) bool) *fieldpath.Set {
	fields := &fieldpath.Set{}
	for _, o := range all {
		if match(o) {
			fields = fields.Union(o.fields)
		}
	}
	return fields
}

func everyone(owner) bool { return true }

// author returns the latest named owner of the path, or of anything below it, other than us.
func (all owners) author(path Path, us string) (latest owner) {
	for _, o := range all {
		if o.Manager == us || o.anonymous() || !touches(o.fields, path) {
			continue
		}
		if latest.Manager == "" || o.time().After(latest.time()) {
			latest = o
		}
	}
	return latest
}

func has(fields *fieldpath.Set, path Path) bool { return fields.Has(fieldpath.Path(path)) }

// below returns the part of fields that lies under path.
func below(fields *fieldpath.Set, path Path) *fieldpath.Set {
	for _, step := range path {
		fields = fields.WithPrefix(step)
	}
	return fields
}

func touches(fields *fieldpath.Set, path Path) bool {
	return has(fields, path) || !below(fields, path).Empty()
}

// paths lists the members of fields, parents before their children.
func paths(fields *fieldpath.Set) []Path {
	var list []Path
	fields.Iterate(func(path fieldpath.Path) { list = append(list, Path(path.Copy())) })
	return list
}

func setOf(list []Path) *fieldpath.Set {
	fields := &fieldpath.Set{}
	for _, path := range list {
		fields.Insert(fieldpath.Path(path))
	}
	return fields
}

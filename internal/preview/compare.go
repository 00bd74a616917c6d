package preview

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"holdfast/internal/delta"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/release"
)

// Clusters lists the folders that flux bootstrap has marked as the roots of clusters, or else the whole checkout.
func (c Checkout) Clusters() (folders []string, err error) {
	err = c.files(func(name string, _ io.Reader) error {
		if strings.HasSuffix("/"+name, "/flux-system/gotk-sync.yaml") {
			folders = append(folders, path.Dir(path.Dir(name)))
		}
		return nil
	})
	if folders == nil {
		folders = []string{"."}
	}
	return folders, err
}

// Randoms renders a release again, to learn which of its values are random.
func (u *Unit) Randoms() delta.Randoms {
	if u.Again == nil {
		return nil
	}
	first, err := u.Again()
	second, again := u.Again()
	if err != nil || again != nil {
		return nil
	}
	for _, manifest := range slices.Concat(first, second) {
		manifest.SetNamespace("")
	}
	return delta.RandomsOf(first, second)
}

// RandomIn returns the random paths of an object, whatever namespace it has been given since.
func RandomIn(randoms delta.Randoms, id object.ID) []string {
	id.Namespace = ""
	return randoms[id]
}

// StaleChart is the note for an edit of a chart that will not be released.
const StaleChart = "the chart's files changed but its version did not, so nothing is released; raise the version, or set reconcileStrategy: Revision"

// declaration is an object with the first unit that declares it.
type declaration struct {
	object.Manifest
	unit *Unit
}

// keyOf tells the objects of releases apart, which need not name their namespace.
func keyOf(unit *Unit, manifest object.Manifest) object.ID {
	id := manifest.ID()
	if id.Namespace == "" && unit.ID().Is(object.HelmRelease) {
		id.Namespace = cmp.Or(object.Text(unit.Object.Object, "spec", "targetNamespace"), unit.GetNamespace())
	}
	return id
}

func declarations(units []*Unit) map[object.ID]declaration {
	all := map[object.ID]declaration{}
	for _, unit := range units {
		for _, manifest := range unit.Objects {
			if key := keyOf(unit, manifest); all[key].unit == nil {
				all[key] = declaration{manifest, unit}
			}
		}
	}
	return all
}

// comparison is two walks of the same folder.
type comparison struct {
	before, after map[object.ID]declaration
	secrets       *object.Secrets
}

// Compare adds to a report what differs between two walks. It knows no cluster, and so only some of the holds.
func Compare(report *delta.Report, before, after []*Unit, secrets *object.Secrets) {
	c := comparison{declarations(before), declarations(after), secrets}
	find := func(units []*Unit, id object.ID) *Unit {
		if i := slices.IndexFunc(units, func(unit *Unit) bool { return unit.ID() == id }); i >= 0 {
			return units[i]
		}
		return nil
	}
	for _, unit := range after {
		report.Include(c.unit(find(before, unit.ID()), unit))
	}
	// Below a unit that failed, nobody knows what is declared.
	if slices.ContainsFunc(after, func(unit *Unit) bool { return unit.Err != nil }) {
		return
	}
	for _, unit := range before {
		if find(after, unit.ID()) == nil && prunes(c.before[unit.ID()].unit) {
			report.Include(delta.Unit{ID: unit.ID(), Origin: unit.Origin, Action: Removal(unit.ID()), Changes: c.deletions(unit, unit, plan.Census{Whole: true})})
		}
	}
}

// Removal names the end of a unit.
func Removal(unit object.ID) string {
	if unit.Is(object.HelmRelease) {
		return "uninstall"
	}
	return "removal"
}

func prunes(unit *Unit) bool {
	return unit == nil || unit.GetName() == "" || unit.ID().Is(object.HelmRelease) || object.Map(unit.Object.Object, "spec")["prune"] == true
}

func (c comparison) unit(old, unit *Unit) delta.Unit {
	found := delta.Unit{ID: unit.ID(), Origin: unit.Origin}
	switch isRelease := unit.ID().Is(object.HelmRelease); {
	case unit.Err != nil:
		found.Errors = []string{unit.Err.Error()}
		return found
	case old != nil && old.Err != nil:
		found.Notes = []string{fmt.Sprintf("the base cannot be rendered, so everything counts as new: %v", old.Err)}
	case isRelease && old == nil:
		found.Action = "install"
	case isRelease && release.Difference(old.Inputs, unit.Inputs, unit.ByContent) != "":
		found.Action = "upgrade"
	case isRelease:
		if old.Inputs.Content != unit.Inputs.Content {
			found.Notes = []string{StaleChart}
		}
		return found
	}
	randoms := unit.Randoms()
	for _, manifest := range unit.Objects {
		key := keyOf(unit, manifest)
		earlier := c.before[key]
		change, differs := delta.Between(earlier.Object, manifest.Object, RandomIn(randoms, key), c.secrets)
		if earlier.unit != nil && earlier.unit.ID() != unit.ID() {
			change.From, differs = earlier.unit.ID(), true
		}
		if change.Origin = manifest.Origin; differs && c.after[key].unit == unit {
			found.Changes = append(found.Changes, change)
		}
	}
	if old != nil {
		found.Changes = append(found.Changes, c.deletions(old, unit, plan.Census{Before: len(old.Objects), Declared: len(unit.Objects), Mass: plan.DefaultMass})...)
	}
	if found.Different() {
		found.Notes = append(found.Notes, unit.Lacking...)
	}
	return found
}

func (c comparison) deletions(old, now *Unit, census plan.Census) []delta.Change {
	var doomed []plan.Doomed
	for _, manifest := range old.Objects {
		key := keyOf(old, manifest)
		if c.after[key].unit != nil || c.before[key].unit != old || !prunes(now) || object.PruneDisabled.On(manifest.Object) || object.HelmKeep.On(manifest.Object) {
			continue
		}
		item := plan.Doomed{ID: manifest.ID(), Allowed: object.AllowDeletion.On(manifest.Object, now.Object)}
		if strings.HasPrefix(item.ID.Kind, "PersistentVolume") && item.ID.Group == "" {
			item.Hazard = "it may hold data"
		}
		doomed = append(doomed, item)
	}
	return Deletions(plan.Holds(doomed, census))
}

// Deletions turns the outcome of [plan.Holds] into changes.
func Deletions(free []plan.Doomed, held []plan.Hold) (changes []delta.Change) {
	for _, item := range free {
		changes = append(changes, delta.Change{Object: item.ID, Effect: delta.Delete})
	}
	for _, hold := range held {
		changes = append(changes, delta.Change{Object: hold.ID, Effect: delta.Delete, Held: hold.Why})
	}
	return changes
}

package drift_test

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/kustomize"

	"holdfast/internal/drift"
	"holdfast/internal/drift/drifttest"
	"holdfast/internal/object"
)

const (
	deployment = `{apiVersion: apps/v1, kind: Deployment,
  metadata: {name: web, namespace: shop, labels: {tier: front}, annotations: {team: a}},
  spec: {replicas: 2, strategy: {}, template: {spec: {nodeSelector: {}, containers: [
    {name: web, image: "app:1", args: [a], env: [{name: A, value: a}], resources: {limits: {cpu: "0.5"}}}]}}}}`
	uncounted = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {paused: true}}`
	service   = `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}`

	pod   = "spec template spec "
	web   = pod + "containers name=web "
	proxy = pod + "containers name=proxy "

	hand, controller = "kubectl-edit", "operator"
	// nobody changes a value and leaves managedFields alone, as a mutating webhook does.
	nobody = "nobody"
)

// edit sets a path to a YAML value, or removes it. The empty path deletes the object.
type edit struct{ by, path, value string }

// world is one applied object on a server.
type world struct {
	*testing.T
	server  server
	rules   drift.Rules
	applied drift.Applied
	live    *object.Object
}

// deploy applies a manifest. The rules are a Kustomization's unless they say otherwise.
func deploy(t *testing.T, manifest string, rules drift.Rules) *world {
	rules.Mode, rules.Manager = cmp.Or(rules.Mode, drift.ModeEnabled), cmp.Or(rules.Manager, drift.KustomizeManager)
	w := &world{T: t, server: server{}, rules: rules, applied: drift.Applied{Manifest: drifttest.Object(manifest)}}
	drift.Normalize(w.applied.Manifest)
	w.saw(w.server.Apply(w.applied.Manifest, rules.Manager))
	w.applied.Baseline = drift.NewBaseline(w.applied.Manifest, w.live, rules.Manager, nil)
	return w
}

func (w *world) saw(live *object.Object, err error) {
	w.Helper()
	if w.live = live; err != nil {
		w.Fatal(err)
	}
}

func (w *world) edit(edits ...edit) {
	w.Helper()
	for _, e := range edits {
		change := func(obj *object.Object) { drifttest.Set(obj, e.path, e.value) }
		switch {
		case e.path == "":
			clear(w.server)
			w.live = nil
		case e.by == nobody:
			change(w.live)
			w.saw(w.server.store(w.live))
		default:
			w.saw(w.server.Update(w.live, e.by, change))
		}
	}
}

func (w *world) verdict() drift.Verdict { return drift.Judge(w.applied, w.live, w.rules) }

// judged checks that every change has the action. The empty one means no change at all.
func (w *world) judged(want drift.Action) {
	w.Helper()
	verdict := w.verdict()
	if len(verdict.Only(want)) != len(verdict) || want != "" && len(verdict) == 0 {
		w.Fatalf("want only %q, got %+v", want, verdict)
	}
}

func (w *world) heal() {
	w.Helper()
	live, baseline, _, err := w.server.Heal(w.applied, w.live, w.rules)
	w.saw(live, err)
	w.applied.Baseline = baseline
	if left := w.verdict().Only(drift.Restore); len(left) > 0 {
		w.Fatalf("a heal left %s", left)
	}
}

// survives checks that healing something else leaves the object as it is. The
// second heal shows what the first did to the owners.
func (w *world) survives() {
	w.Helper()
	before := w.live.DeepCopy()
	for range 2 {
		w.edit(edit{hand, "metadata labels stray", "x"})
		w.heal()
		w.equals(before)
	}
}

func (w *world) equals(want *object.Object) {
	w.Helper()
	if diff := drifttest.Diff(want, w.live); diff != "" {
		w.Fatal(diff)
	}
	if !reflect.DeepEqual(want.GetFinalizers(), w.live.GetFinalizers()) || !reflect.DeepEqual(want.GetOwnerReferences(), w.live.GetOwnerReferences()) {
		w.Fatalf("got %v, want %v", w.live.Object["metadata"], want.Object["metadata"])
	}
}

// try makes an edit, and checks both the verdict and what a heal then does.
func (w *world) try(e edit, want drift.Action) {
	w.Helper()
	before := w.live.DeepCopy()
	w.edit(e)
	w.judged(want)
	switch {
	case want == drift.Restore:
		w.heal()
		w.equals(before)
	case want != "" && w.live != nil && w.rules.Mode != drift.ModeWarn:
		w.survives()
		w.judged(want)
	}
}

func TestModes(t *testing.T) {
	modes := []drift.Mode{drift.ModeEnabled, drift.ModeHands, drift.ModeWarn, drift.ModeDisabled}
	var (
		restored = []drift.Action{drift.Restore, drift.Restore, drift.Report, ""}
		fought   = []drift.Action{drift.Restore, drift.Report, drift.Report, ""}
		kept     = []drift.Action{drift.Tolerate, drift.Tolerate, drift.Tolerate, ""}
		unseen   = []drift.Action{"", "", "", ""}
	)
	const container = ".spec.template.spec.containers[name=web]"
	for name, c := range map[string]struct {
		edit edit
		told string
		want []drift.Action
	}{
		"deleted":                        {edit{}, "deleted", restored},
		"key removed":                    {edit{hand, "metadata labels tier", ""}, ".metadata.labels.tier removed", restored},
		"item removed by a controller":   {edit{controller, web + "env name=A", ""}, container + ".env[name=A] removed", restored},
		"changed by a hand":              {edit{hand, web + "image", "app:2"}, container + ".image changed by kubectl-edit", restored},
		"changed by nobody known":        {edit{nobody, "spec replicas", "0"}, ".spec.replicas changed", restored},
		"changed by a lost author":       {edit{"before-first-apply", "spec replicas", "3"}, ".spec.replicas changed", restored},
		"changed by a controller":        {edit{controller, "spec replicas", "3"}, ".spec.replicas changed by operator", fought},
		"atomic list extended":           {edit{controller, web + "args", "[a, b]"}, container + ".args changed by operator", fought},
		"empty atomic map filled":        {edit{controller, pod + "nodeSelector", "{a: b}"}, ".spec.template.spec.nodeSelector changed by operator", fought},
		"key added by a hand":            {edit{hand, "metadata labels x", "z"}, ".metadata.labels.x added by kubectl-edit", restored},
		"item added by a hand":           {edit{hand, web + "env name=B", "{value: b}"}, container + ".env[name=B] added by kubectl-edit", restored},
		"default overridden by a hand":   {edit{hand, web + "imagePullPolicy", "Never"}, container + ".imagePullPolicy added by kubectl-edit", restored},
		"key added by a controller":      {edit{controller, "metadata labels x", "z"}, ".metadata.labels.x added by operator", kept},
		"item added by a controller":     {edit{controller, web + "env name=B", "{value: b}"}, container + ".env[name=B] added by operator", kept},
		"added with no owner":            {edit{nobody, "metadata labels x", "z"}, "", unseen},
		"status written by a hand":       {edit{hand, "status replicas", "9"}, "", unseen},
		"quantity written another way":   {edit{hand, web + "resources limits cpu", "500m"}, "", unseen},
		"added by an author that's lost": {edit{"ancient-changes", "metadata labels x", "z"}, "", unseen},
	} {
		for i, mode := range modes {
			t.Run(name+"/"+string(mode), func(t *testing.T) {
				rules := drift.Rules{Mode: mode, Manager: drift.HelmManager}
				deploy(t, deployment, rules).try(c.edit, c.want[i])
				w := deploy(t, deployment, rules)
				if w.edit(c.edit); mode != drift.ModeDisabled && w.verdict().String() != c.told {
					t.Errorf("got %q, want %q", w.verdict(), c.told)
				}
			})
		}
	}
}

func TestHands(t *testing.T) {
	for want, managers := range map[drift.Action]string{
		drift.Restore:  "kubectl kubectl.exe kubectl-client-side-apply oc k9s node-fetch Mozilla dashboard curl lens headlamp-desktop",
		drift.Tolerate: "kube-controller-manager ocm-agent my-kubectl dashboard-operator lens-agent",
	} {
		for manager := range strings.FieldsSeq(managers) {
			t.Run(manager, func(t *testing.T) {
				deploy(t, deployment, drift.Rules{Hands: drift.Hands{"lens", "headlamp*"}}).try(edit{manager, "metadata labels x", "z"}, want)
			})
		}
	}
}

func TestApplyingTheSameManifestByHandIsNoDrift(t *testing.T) {
	w := deploy(t, deployment, drift.Rules{})
	w.saw(w.server.Apply(w.applied.Manifest, "kubectl"))
	w.judged("")
}

func TestHandInAControllersItem(t *testing.T) {
	for name, c := range map[string]struct {
		edit edit
		want drift.Action
	}{
		"a required field stays": {edit{hand, proxy + "image", "proxy:2"}, drift.Report},
		"a nested item's too":    {edit{hand, proxy + "env name=A value", "b"}, drift.Report},
		"a new item goes":        {edit{hand, proxy + "env name=B", "{value: b}"}, drift.Restore},
	} {
		for _, how := range []string{"heal", "update"} {
			t.Run(name+"/"+how, func(t *testing.T) {
				w := deploy(t, deployment, drift.Rules{})
				w.edit(edit{controller, proxy, "{image: 'proxy:1', env: [{name: A, value: a}]}"})
				want := w.live
				if w.edit(c.edit); c.want == drift.Report {
					want = w.live
				}
				if got := w.verdict().Drift(); len(got) != 1 || got[0].Action != c.want {
					t.Fatalf("got %+v, want one %s", got, c.want)
				}
				if w.edit(edit{hand, web + "image", "app:2"}, edit{hand, "metadata labels x", "z"}); how == "heal" {
					w.heal()
				} else {
					w.saw(w.server.send(drift.PrepareUpdate(w.applied.Manifest, w.applied, w.live, w.rules), w.rules.Manager))
				}
				w.equals(want)
			})
		}
	}
}

func TestExemptions(t *testing.T) {
	const (
		webhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: x},
  webhooks: [{name: a, clientConfig: {url: u, caBundle: %s}}]}`
		// An empty PEM block, and a placeholder that is none.
		pem, placeholder = "LS0tLS1CRUdJTiBBLS0tLS0KLS0tLS1FTkQgQS0tLS0tCg==", "Cg=="
		bundle           = "webhooks name=a clientConfig caBundle"

		crd        = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: x}, spec: {conversion: {webhook: {clientConfig: {url: u}}}}}`
		apiService = `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: x}, spec: {group: g}}`
		role       = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: x}, rules: [{verbs: [get]}], %s}`
		custom     = `{apiVersion: %s/v1, kind: Thing, metadata: {name: x}, spec: {path: a, %s}}`
		configMap  = `{apiVersion: v1, kind: ConfigMap, metadata: {name: x, %s}}`
		note       = "metadata annotations "
	)
	var none drift.Scaler
	hpa, keda, flagger := drift.Scaler{Autoscaled: true, Floor: 2}, drift.Scaler{Autoscaled: true}, drift.Scaler{Routed: true}
	f := fmt.Sprintf
	for name, c := range map[string]struct {
		manifest string
		scaler   drift.Scaler
		edit     edit
		want     drift.Action
	}{
		"scaled by an HPA":             {deployment, hpa, edit{controller, "spec replicas", "5"}, drift.Tolerate},
		"scaled by hand under an HPA":  {deployment, hpa, edit{hand, "spec replicas", "5"}, drift.Tolerate},
		"zero under an HPA":            {deployment, hpa, edit{nobody, "spec replicas", "0"}, drift.Restore},
		"zero under KEDA":              {deployment, keda, edit{nobody, "spec replicas", "0"}, drift.Tolerate},
		"undeclared zero under KEDA":   {uncounted, keda, edit{nobody, "spec replicas", "0"}, drift.Tolerate},
		"undeclared zero":              {uncounted, none, edit{nobody, "spec replicas", "0"}, drift.Restore},
		"Flagger's selector":           {service, flagger, edit{controller, "spec selector app", "web-primary"}, drift.Tolerate},
		"Flagger's ports":              {service, flagger, edit{controller, "spec ports", "[{port: 81}]"}, drift.Tolerate},
		"selector with no Flagger":     {service, none, edit{controller, "spec selector app", "web-primary"}, drift.Restore},
		"restart":                      {deployment, none, edit{"kubectl-rollout", "spec template metadata annotations kubectl.kubernetes.io/restartedAt", "now"}, drift.Tolerate},
		"placeholder bundle filled":    {f(webhook, placeholder), none, edit{hand, bundle, "YQ=="}, drift.Tolerate},
		"declared bundle injected":     {f(webhook, pem), none, edit{controller, bundle, "YQ=="}, drift.Tolerate},
		"declared bundle edited":       {f(webhook, pem), none, edit{hand, bundle, "YQ=="}, drift.Restore},
		"bundle of a CRD":              {crd, none, edit{hand, "spec conversion webhook clientConfig caBundle", "YQ=="}, drift.Tolerate},
		"bundle of an APIService":      {apiService, none, edit{hand, "spec caBundle", "YQ=="}, drift.Tolerate},
		"aggregated rules":             {f(role, "aggregationRule: {}"), none, edit{hand, "rules", "[{verbs: [list]}]"}, drift.Tolerate},
		"plain rules":                  {f(role, ""), none, edit{controller, "rules", "[{verbs: [list]}]"}, drift.Restore},
		"finalizer":                    {service, none, edit{hand, "metadata finalizers", "[a/b]"}, drift.Tolerate},
		"declared finalizer":           {f(configMap, "finalizers: [a/b]"), none, edit{hand, "metadata finalizers", ""}, drift.Restore},
		"owner reference":              {service, none, edit{hand, "metadata ownerReferences uid=u", "{name: o}"}, drift.Tolerate},
		"suspend":                      {f(custom, "helm.toolkit.fluxcd.io", ""), none, edit{hand, "spec suspend", "true"}, drift.Tolerate},
		"declared suspend":             {f(custom, "helm.toolkit.fluxcd.io", "suspend: false"), none, edit{hand, "spec suspend", "true"}, drift.Restore},
		"suspend of another kind":      {f(custom, "example.com", ""), none, edit{hand, "spec suspend", "true"}, drift.Restore},
		"request to reconcile":         {service, none, edit{hand, note + "reconcile.fluxcd.io/requestedAt", "now"}, drift.Tolerate},
		"Holdfast's annotation":        {service, none, edit{hand, note + "holdfast.dev/x", "z"}, drift.Tolerate},
		"prune switch as a label":      {service, none, edit{hand, "metadata labels " + object.PruneDisabled.Key, "disabled"}, drift.Tolerate},
		"force switch":                 {service, none, edit{hand, note + object.ForceEnabled.Key, "enabled"}, drift.Tolerate},
		"Helm's keep switch":           {service, none, edit{hand, note + object.HelmKeep.Key, "keep"}, drift.Tolerate},
		"declared switch":              {f(configMap, "annotations: {helm.sh/resource-policy: keep}"), none, edit{hand, note + object.HelmKeep.Key, "drop"}, drift.Restore},
		"annotation that is no switch": {service, none, edit{hand, note + "example.com/x", "z"}, drift.Restore},
	} {
		t.Run(name, func(t *testing.T) { deploy(t, c.manifest, drift.Rules{Scaler: c.scaler}).try(c.edit, c.want) })
	}
}

func TestZeroUnderAnHPAGoesToItsFloor(t *testing.T) {
	for _, manifest := range []string{deployment, uncounted} {
		w := deploy(t, manifest, drift.Rules{Scaler: drift.Scaler{Autoscaled: true, Floor: 4}})
		w.edit(edit{nobody, "spec replicas", "0"})
		w.heal()
		if got := drifttest.Get(w.live, "spec replicas"); got != int64(4) {
			t.Errorf("got %v replicas, want 4", got)
		}
		w.survives()
	}
}

func TestSwitches(t *testing.T) {
	for _, c := range []struct {
		manager                 string
		on                      object.Switch
		changed, added, deleted drift.Action
	}{
		{drift.KustomizeManager, object.ReconcileDisabled, "", "", ""},
		{drift.KustomizeManager, object.ApplyIgnore, "", "", ""},
		{drift.KustomizeManager, object.ApplyIfNotPresent, "", "", drift.Restore},
		{drift.KustomizeManager, object.ApplyMerge, drift.Restore, drift.Tolerate, drift.Restore},
		{drift.KustomizeManager, object.HelmDriftDisabled, drift.Restore, drift.Restore, drift.Restore},
		{drift.HelmManager, object.HelmDriftDisabled, "", "", ""},
		{drift.HelmManager, object.ReconcileDisabled, drift.Restore, drift.Restore, drift.Restore},
	} {
		t.Run(fmt.Sprint(c.manager, c.on), func(t *testing.T) {
			manifest := strings.Replace(deployment, "team: a", c.on.Key+": "+c.on.Value, 1)
			for e, want := range map[edit]drift.Action{{hand, "spec replicas", "3"}: c.changed, {hand, "spec paused", "true"}: c.added, {}: c.deleted} {
				w := deploy(t, manifest, drift.Rules{Manager: c.manager})
				w.edit(e)
				w.judged(want)
			}
		})
	}
}

func TestWhatAHookDidIsKeptAndComesBack(t *testing.T) {
	w := deploy(t, deployment, drift.Rules{Mode: drift.ModeHands, Manager: drift.HelmManager})
	w.edit(edit{"kubectl-patch", web + "image", "app:2"}, edit{"kubectl-patch", "metadata labels x", "z"})
	w.applied.Baseline = w.applied.WithHooked(w.live, w.rules)
	w.judged(drift.Tolerate)
	w.survives()
	hooked := w.live
	for _, e := range []edit{{hand, web + "image", "app:3"}, {hand, "metadata labels x", "other"}, {}} {
		w.edit(e)
		w.heal()
		w.equals(hooked)
	}
}

func TestInheritedDriftIsLeftOnlyWithNoModeSet(t *testing.T) {
	for _, e := range []edit{
		{hand, web + "image", "app:2"}, {hand, "metadata labels x", "z"}, {hand, web + "env name=A", ""},
		{hand, "metadata annotations team", ""}, {hand, pod + "nodeSelector", "{a: b}"}, {},
	} {
		t.Run(e.path, func(t *testing.T) {
			w := deploy(t, deployment, drift.Rules{Mode: drift.ModeHands, Manager: drift.HelmManager})
			before := w.live
			w.edit(e)
			w.applied.Baseline = w.applied.WithInherited(w.live, w.rules)
			if w.judged(drift.Report); w.live != nil {
				w.survives()
				w.judged(drift.Report)
			}
			w.rules.Mode = drift.ModeEnabled
			w.heal()
			w.equals(before)
		})
	}
}

func TestInheritedDriftEndsWhenItIsGone(t *testing.T) {
	w := deploy(t, deployment, drift.Rules{Mode: drift.ModeHands, Manager: drift.HelmManager})
	w.edit(edit{hand, "spec replicas", "5"}, edit{hand, web + "image", "app:2"})
	w.applied.Baseline = w.applied.WithInherited(w.live, w.rules)
	w.edit(edit{hand, "spec replicas", "2"})
	w.applied.Inherited = w.applied.StillInherited(w.live, w.rules)
	w.edit(edit{hand, "spec replicas", "7"})
	if got := w.verdict(); len(got) != 2 || got.Only(drift.Restore).String() != ".spec.replicas changed by kubectl-edit" {
		t.Errorf("got %+v", got)
	}
}

func TestOrder(t *testing.T) {
	const manifest = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {a: b}}, spec: {template: {spec: {
  initContainers: [{name: a, image: a}, {name: b, image: b}],
  containers: [{name: web, image: a, env: [{name: A, value: a}, {name: B, value: b}]}, {name: c, image: c}]}}}}`
	for list, want := range map[string]drift.Action{pod + "initContainers": drift.Restore, web + "env": drift.Restore, pod + "containers": ""} {
		for _, how := range []string{"hand", "webhook", "inherited", "hook"} {
			t.Run(list+"/"+how, func(t *testing.T) {
				w := deploy(t, manifest, drift.Rules{Mode: drift.ModeHands, Manager: drift.HelmManager})
				before := fmt.Sprint(drifttest.Get(w.live, list))
				w.saw(w.server.Update(w.live, hand, func(obj *object.Object) { slices.Reverse(drifttest.Get(obj, list).([]any)) }))
				reversed := fmt.Sprint(drifttest.Get(w.live, list))
				if w.judged(want); want == "" {
					return
				}
				switch how {
				case "webhook":
					w.applied.Baseline = drift.NewBaseline(w.applied.Manifest, w.live, w.rules.Manager, nil)
					w.judged("")
					return
				case "inherited":
					w.applied.Baseline, before = w.applied.WithInherited(w.live, w.rules), reversed
				case "hook":
					w.applied.Baseline, before = w.applied.WithHooked(w.live, w.rules), reversed
				}
				w.edit(edit{hand, web + "env name=C", "{value: c}"})
				if w.heal(); fmt.Sprint(drifttest.Get(w.live, list)) != before {
					t.Errorf("got %v, want %s", drifttest.Get(w.live, list), before)
				}
			})
		}
	}
}

func TestRemovedEmptyValueOfAPlainRelease(t *testing.T) {
	const manifest = `{apiVersion: v1, kind: ConfigMap, metadata: {name: x, labels: {a: ""}, annotations: {a: "", b: b}}, data: {a: ""}, binaryData: {b: ""}}`
	for path, want := range map[string]drift.Action{
		"data a": drift.Restore, "binaryData b": drift.Restore, "metadata labels a": drift.Restore, "metadata annotations a": drift.Restore, "data none": "",
	} {
		t.Run(path, func(t *testing.T) {
			w := deploy(t, manifest, drift.Rules{Manager: drift.HelmCLI})
			w.edit(edit{hand, path, ""})
			w.applied.Baseline = drift.InferBaseline(w.applied.Manifest, w.live, w.rules)
			w.judged(want)
		})
	}
}

func TestIgnoreRules(t *testing.T) {
	type target = kustomize.Selector
	scale := edit{hand, "spec replicas", "3"}
	for name, c := range map[string]struct {
		pointer string
		target  *target
		edit    edit
		want    drift.Action
	}{
		"field":             {"/spec/replicas", nil, scale, drift.Tolerate},
		"parent":            {"/spec", nil, scale, drift.Tolerate},
		"prefix of a name":  {"/spec/replica", nil, scale, drift.Restore},
		"removed field":     {"/metadata/labels/tier", nil, edit{hand, "metadata labels tier", ""}, drift.Tolerate},
		"removed, by index": {"/spec/template/spec/containers/0/resources/limits/cpu", nil, edit{hand, web + "resources limits cpu", ""}, drift.Tolerate},
		"declared empty":    {"/spec/template/spec/nodeSelector", nil, edit{hand, pod + "nodeSelector", "{a: b}"}, drift.Tolerate},
		"escaped key":       {"/metadata/annotations/a.io~1b~01", nil, edit{hand, "metadata annotations a.io/b~1", "z"}, drift.Tolerate},
		"item by index":     {"/spec/template/spec/containers/0/image", nil, edit{hand, web + "image", "app:2"}, drift.Tolerate},
		"another index":     {"/spec/template/spec/containers/1/image", nil, edit{hand, web + "image", "app:2"}, drift.Restore},
		"inside an atom":    {"/spec/template/spec/containers/0/args/0", nil, edit{hand, web + "args", "[b]"}, ""},
		"beside, in it":     {"/spec/template/spec/containers/0/args/0", nil, edit{hand, web + "args", "[a, b]"}, drift.Restore},
		"whole object":      {"", nil, edit{}, ""},
		"another's whole":   {"", &target{Kind: "Service"}, edit{}, drift.Restore},
		"deleted, in part":  {"/spec", nil, edit{}, drift.Restore},
		"all of the target": {"/spec", &target{Group: "apps", Version: "v1", Kind: "Deploy.*", Namespace: "shop", Name: "api|web", LabelSelector: "tier=front", AnnotationSelector: "team"}, scale, drift.Tolerate},
		"other group":       {"/spec", &target{Group: "batch"}, scale, drift.Restore},
		"other version":     {"/spec", &target{Version: "v2"}, scale, drift.Restore},
		"other namespace":   {"/spec", &target{Namespace: "bank"}, scale, drift.Restore},
		"part of the name":  {"/spec", &target{Name: "we|eb"}, scale, drift.Restore},
		"other label":       {"/spec", &target{LabelSelector: "tier=back"}, scale, drift.Restore},
		"other annotation":  {"/spec", &target{AnnotationSelector: "!team"}, scale, drift.Restore},
	} {
		t.Run(name, func(t *testing.T) {
			rule, err := drift.NewIgnoreRule([]string{c.pointer}, c.target)
			if err != nil {
				t.Fatal(err)
			}
			w := deploy(t, deployment, drift.Rules{Ignore: []drift.IgnoreRule{rule}})
			if w.try(c.edit, c.want); c.want == "" && w.live != nil {
				w.survives()
			}
		})
	}
	for want, c := range map[string]struct {
		pointer string
		target  target
	}{
		`"spec.replicas" is not a JSON pointer`: {"spec.replicas", target{}},
		"target: ":                              {"/spec", target{Name: "("}},
		"target.labelSelector: ":                {"/spec", target{LabelSelector: "a in"}},
		"target.annotationSelector: ":           {"/spec", target{AnnotationSelector: "a in"}},
	} {
		if _, err := drift.NewIgnoreRule([]string{c.pointer}, &c.target); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

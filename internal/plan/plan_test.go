package plan

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/object"
)

var stages = [][]string{
	{"CustomResourceDefinition.apiextensions.k8s.io", "Namespace"},
	{"GatewayClass.gateway.networking.k8s.io", "ResourceQuota", "Role.rbac.authorization.k8s.io", "ServiceAccount"},
	{"PersistentVolumeClaim", "RoleBinding.rbac.authorization.k8s.io", "Secret", "Service"},
	{"Deployment.apps", "Role.iam.example.com", "Service.serving.knative.dev"},
	{"APIService.apiregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io"},
}

func idOf(kind string) object.ID { return object.NewID(schema.ParseGroupKind(kind), "", "x") }

func TestStages(t *testing.T) {
	kinds := slices.Concat(stages...)
	slices.Reverse(kinds)
	if diff := cmp.Diff(stages, Stages(kinds, idOf)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// Each object's fate follows from its own state alone, whatever the order of the input.
func TestMake(t *testing.T) {
	random, kinds := rand.New(rand.NewPCG(1, 1)), slices.Concat(stages...)
	for round := range 200 {
		var declared []Item
		var applied []object.ID
		want, touched := map[object.ID][]string{}, object.Set{}
		for _, i := range random.Perm(len(kinds)) {
			id, item := idOf(kinds[i]), Item{Manifest: object.Manifest{Object: &object.Object{}}}
			item.SetGroupVersionKind(id.GroupKind().WithVersion("v1"))
			item.SetName(id.Name)
			fate := []string{"apply", "keep", "conflict", "prune"}[random.IntN(4)]
			want[id] = []string{fate}
			switch fate {
			case "apply", "prune":
				touched[id] = true
			case "keep":
				item.Current = true
			case "conflict":
				item.Rival, item.Current = &object.ID{Name: "rival"}, random.IntN(2) == 0
			}
			if fate != "prune" {
				declared = append(declared, item)
			}
			if fate == "prune" || item.Current || random.IntN(2) == 0 {
				applied = append(applied, id)
			}
		}
		before := slices.Clone(applied)
		plan := Make(declared, applied)
		if diff := cmp.Diff(want, fates(plan)) + cmp.Diff(touched, plan.Touched()) + cmp.Diff(before, applied); diff != "" {
			t.Fatalf("round %d (-want +got):\n%s", round, diff)
		}
		if !slices.IsSortedFunc(slices.Concat(plan.Apply...), func(a, b object.Manifest) int { return stageOf(a.ID()) - stageOf(b.ID()) }) {
			t.Fatalf("round %d: applies out of order: %v", round, plan.Apply)
		}
	}
}

func fates(plan Plan) map[object.ID][]string {
	all := map[object.ID][]string{}
	for _, manifest := range slices.Concat(plan.Apply...) {
		all[manifest.ID()] = append(all[manifest.ID()], "apply")
	}
	for _, item := range plan.Conflicts {
		all[item.ID()] = append(all[item.ID()], "conflict")
	}
	for fate, ids := range map[string][]object.ID{"keep": plan.Unchanged, "prune": plan.Prune} {
		for _, id := range ids {
			all[id] = append(all[id], fate)
		}
	}
	return all
}

func TestHoldsData(t *testing.T) {
	for kind, want := range map[string]bool{
		"Namespace": true, "PersistentVolumeClaim": true, "StatefulSet.apps": true, "Database.example.com": true,
		"CustomResourceDefinition.apiextensions.k8s.io": true, "ConfigMap": false, "Deployment.apps": false, "Job.batch": false,
	} {
		if got := HoldsData(idOf(kind)); got != want {
			t.Errorf("%s: got %t", kind, got)
		}
	}
}

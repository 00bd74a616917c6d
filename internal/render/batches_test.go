package render

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBatchesGiveTheObjectsOfOneBuild(t *testing.T) {
	shapes := []string{
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: n%d, namespace: old}, data: {of: n%d}}",
		"{apiVersion: v1, kind: Secret, metadata: {name: n%d}, stringData: {of: n%d}}",
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: n%d, namespace: old}, imagePullSecrets: [{name: n%d}]}",
		"{apiVersion: v1, kind: Service, metadata: {name: n%d, namespace: old}, spec: {selector: {app: n%d}}}",
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: n%d}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: n%d, namespace: old}]}",
		"{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: n%d}, webhooks: [{name: a, clientConfig: {service: {name: n%d, namespace: old}}}]}",
		"{apiVersion: apps/v1, kind: Deployment, metadata: {name: n%d}, spec: {template: {spec: {serviceAccountName: n%[2]d, volumes: [{name: a, configMap: {name: n%[2]d}}], containers: [{name: a, image: web}]}}}}",
	}
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 8))
		var pairs, names []string
		for _, i := range random.Perm(20 * len(shapes)) {
			name := fmt.Sprintf("%d.yaml", i)
			names, pairs = append(names, name), append(pairs, name, fmt.Sprintf(shapes[i%len(shapes)], i/len(shapes), random.IntN(25)))
		}
		root := fmt.Sprintf("namespace: new\nlabels: [{pairs: {team: a}, includeSelectors: true}]\nimages: [{name: web, newTag: '2'}]\nresources: [%s]\n", strings.Join(names, ", "))
		files := folder(append(pairs, "kustomization.yaml", root)...)
		b := &build{tree: newTree(files)}
		parsed, err := readKustomization(b.tree, "kustomization.yaml")
		if batches := b.batches("kustomization.yaml", parsed); err != nil || len(batches) < 3 {
			t.Fatalf("there are %d batches, and the error %v", len(batches), err)
		}
		// Asking for the order that is the default anyway makes it one build.
		want := lines(Kustomization(folder(append(pairs, "kustomization.yaml", root+"sortOptions: {order: fifo}")...), KustomizationSpec{}))
		if !strings.Contains(want, `"namespace":"new"}]`) {
			t.Fatalf("no subject has moved:\n%s", want)
		}
		if diff := cmp.Diff(want, lines(Kustomization(files, KustomizationSpec{}))); diff != "" {
			t.Errorf("seed %d (-one build +batches):\n%s", seed, diff)
		}
	}
}

func TestAnObjectInTwoBatchesIsRefused(t *testing.T) {
	var pairs, names []string
	for i := range batchSize + 1 {
		name := fmt.Sprintf("%d.yaml", i)
		names, pairs = append(names, name), append(pairs, name, configMap(fmt.Sprint("n", i%batchSize)))
	}
	got := lines(Kustomization(folder(append(pairs, "kustomization.yaml", "resources: ["+strings.Join(names, ", ")+"]")...), KustomizationSpec{}))
	if !strings.Contains(got, "also declared at 0.yaml:1") {
		t.Errorf("got %.300s", got)
	}
}

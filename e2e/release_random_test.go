package e2e

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"
)

const twoSources = `
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: left, namespace: $NS}
spec: {url: $REPO, ref: {branch: main}, interval: 1s}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: right, namespace: $NS}
spec: {url: $REPO, ref: {branch: main}, interval: 1h}`

const pairedRelease = `
apiVersion: v1
kind: ConfigMap
metadata: {name: values, namespace: $NS}
data: {values.yaml: "from: %d"}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: app, namespace: $NS}
spec:
  interval: 1h
  maxHistory: 0
  values: {inline: %d}
  valuesFrom: [{kind: ConfigMap, name: values}]
  chart:
    spec: {chart: ./chart, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: %s}}`

// Whatever the commits, the delays and the restarts, each stored revision is
// made of one commit, and none is older than the one before it.
func TestEveryRevisionIsOfOneCommit(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f, random := newFixture(t), rand.New(rand.NewPCG(seed, 4))
			f.must(f.reconciler.Start())
			f.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")
			f.write("apps/sources.yaml", twoSources)
			var parts [3]int
			var commits []string
			for step := range 16 {
				for i := range parts {
					if random.IntN(3) > 0 {
						parts[i] = step
					}
				}
				f.write("chart/templates/app.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {made: '%d/{{ .Values.from }}/{{ .Values.inline }}'}}", parts[0])
				f.write("apps/app.yaml", pairedRelease, parts[1], parts[2], []string{"repo", "left", "right"}[random.IntN(3)])
				f.commit()
				commits = append(commits, fmt.Sprintf("%d/%d/%d", parts[0], parts[1], parts[2]))
				if step == 0 {
					f.must(f.Bootstrap(t.Context(), f.namespace, f.repo.URL, "apps"))
					f.sync()
				}
				f.disturb(random, commits[step])
			}
			f.sync()
			f.await("cm", "app", ".data.made", commits[len(commits)-1])
			f.checkRevisions(commits)
		})
	}
}

// disturb polls one of the sources first, over a slow network, and then carries on at a random point.
func (f *fixture) disturb(random *rand.Rand, made string) {
	f.must(f.repo.Delay(time.Duration(random.IntN(4)) * 50 * time.Millisecond))
	f.must(f.Reconcile(f.t.Context(), f.ref("gitrepositories", []string{"repo", "left", "right"}[random.IntN(3)])))
	switch random.IntN(5) {
	case 0:
		f.must(f.reconciler.Restart())
	case 1:
		f.must(f.reconciler.Kill())
		f.must(f.reconciler.Restart())
	case 2, 3:
		f.await("cm", "app", ".data.made", made)
	}
}

var madeOf = regexp.MustCompile(`made: '(.*?)'`)

func (f *fixture) checkRevisions(commits []string) {
	statuses, err := f.Revisions(f.t.Context(), f.namespace, "app")
	if f.must(err); len(statuses) < 4 {
		f.t.Errorf("only %d revisions were made, which proves little", len(statuses))
	}
	for i := range statuses {
		made := madeOf.FindStringSubmatch(f.run("helm", "get", "manifest", "app", "--revision", strconv.Itoa(i+1)))[1]
		at := slices.Index(commits, made)
		if at < 0 {
			f.t.Fatalf("revision %d is made of %s, which is none of the commits from its predecessor's on: %v", i+1, made, commits)
		}
		commits = commits[at:]
	}
}

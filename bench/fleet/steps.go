package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"holdfast/e2e"
	"holdfast/internal/object"
)

// The names of what more than one trial measures.
const (
	firstApply = "First apply"
	healMedian = "Hand edit to healed, median"
	healP99    = "Hand edit to healed, p99"
)

var sourceID = object.NewID(object.GitRepository, namespace, "fleet")

// fleeting is what the steps over the fleet share.
type fleeting struct {
	*run
	kustomizations, releases []object.ID
}

func (r *run) fleet() error {
	f := &fleeting{run: r}
	steps := []func() error{f.install, f.commits, f.askAll, f.rest, f.heals}
	if r.results.engine == holdfastName {
		steps = append(steps, f.status, f.rollout, f.restart)
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// publish commits what has been written, and makes the source.
func (r *run) publish() (string, error) {
	commit, err := r.repo.Commit("main", "Start")
	if err == nil {
		_, err = r.apply(fmt.Sprintf(repository, r.repo.URL))
	}
	if err == nil {
		err = r.await([]object.ID{sourceID}, isAt(commit))
	}
	return commit, err
}

// create applies units, and waits until they are ready.
func (r *run) create(texts []string, ids *[]object.ID) func() error {
	return func() (err error) {
		if *ids, err = r.apply(texts...); err != nil {
			return err
		}
		return r.await(*ids, isReady)
	}
}

func (f *fleeting) install() error {
	if err := f.writeFleet("one"); err != nil {
		return err
	}
	var kustomizations, releases []string
	for i := range *apps {
		kustomizations, releases = append(kustomizations, fmt.Sprintf(kustomization, appName(i))), append(releases, fmt.Sprintf(helmRelease, i))
	}
	_, _, err := f.step("Source", func() error { _, err := f.publish(); return err })
	if err == nil {
		err = f.note(firstApply, f.create(kustomizations, &f.kustomizations))
	}
	if err == nil {
		err = f.note("First install of the releases", f.create(releases, &f.releases))
	}
	return err
}

// oneLine commits a change of one ConfigMap. It returns the time from the webhook until that is live, and until all the units report it.
func (r *run) oneLine(file, name string, units []object.ID) (live, all time.Duration, requests []e2e.Request, err error) {
	value := fmt.Sprint("v", time.Now().UnixNano())
	id, err := r.followConfig(name)
	if err = errors.Join(err, r.write(file, configMap(name, value))); err != nil {
		return 0, 0, nil, err
	}
	commit, err := r.repo.Commit("main", "Change one line")
	if err != nil {
		return 0, 0, nil, err
	}
	all, requests, err = r.step("One-line commit", func() error {
		started := time.Now()
		_, err := r.ask(sourceID)
		if err == nil {
			err = r.await([]object.ID{id}, func(obj *object.Object) bool { return object.Text(obj.Object, "data", "key") == value })
		}
		if live = time.Since(started); err != nil {
			return err
		}
		return r.await(units, isAt(commit))
	})
	return live, all, requests, err
}

func (f *fleeting) commits() error {
	var lives, alls []time.Duration
	var counts []int
	// The place of a unit in an engine's queue may depend on its name.
	for _, tenths := range []int{2, 5, 8} {
		app := appName(*apps * tenths / 10)
		live, all, requests, err := f.oneLine("apps/"+app+"/config-0.yaml", app+"-0", f.kustomizations)
		if lives, alls, counts = append(lives, live), append(alls, all), append(counts, len(requests)); err != nil {
			return err
		}
	}
	f.results.addTime("One-line commit, until live", percentile(lives, 50))
	f.results.addTime("One-line commit, until all report it", percentile(alls, 50))
	f.results.add("One-line commit, requests", "", float64(percentile(counts, 50)))
	return nil
}

func percentile[T int | time.Duration](values []T, p int) T {
	return slices.Sorted(slices.Values(values))[(len(values)-1)*p/100]
}

func (f *fleeting) askAll() error {
	units := slices.Concat(f.kustomizations, f.releases)
	return f.note("Asking all units to reconcile", func() error {
		answered, err := f.ask(units...)
		if err != nil {
			return err
		}
		return f.await(units, answered)
	})
}

func (f *fleeting) rest() error {
	const settle, period = 5 * time.Second, 10 * time.Second
	time.Sleep(settle)
	before := usageOf(f.engine...)
	mark, err := f.sandbox.Mark()
	time.Sleep(period)
	after := usageOf(f.engine...)
	requests, readErr := f.sandbox.Requests(mark, e2e.Filter{User: "holdfast"})
	f.results.add("At rest for 10 s, requests", "", float64(len(requests)))
	f.results.add("At rest, share of a core", "%", 100*float64(after.cpu-before.cpu)/float64(period))
	f.results.add("Resident memory", "MiB", after.mib)
	f.results.add("Resident memory, without program files", "MiB", after.private)
	return errors.Join(err, readErr)
}

// heal edits a ConfigMap by hand, and returns how long it is until a watch shows the old value again.
func (r *run) heal(id object.ID, then func() error) (time.Duration, error) {
	started := time.Now()
	edited, err := r.patch(id, "kubectl-edit", `{"data":{"key":"by hand"}}`)
	if err == nil {
		err = then()
	}
	if err == nil {
		err = r.await([]object.ID{id}, func(obj *object.Object) bool {
			return object.Older(edited.GetResourceVersion(), obj.GetResourceVersion()) && object.Text(obj.Object, "data", "key") != "by hand"
		})
	}
	return time.Since(started), err
}

// healMany edits 100 objects, each once, since a second edit of one would look like a fight.
func (r *run) healMany(then func(app string) error) error {
	var times []time.Duration
	for i := range 100 {
		app := appName(i * *apps / 100)
		id, err := r.followConfig(fmt.Sprint(app, "-", 1+i%6))
		if err != nil {
			return err
		}
		time.Sleep(20 * time.Millisecond)
		took, err := r.heal(id, func() error { return then(id.Name) })
		if times = append(times, took); err != nil {
			return err
		}
	}
	r.results.addTime(healMedian, percentile(times, 50))
	r.results.addTime(healP99, percentile(times, 99))
	return nil
}

func (f *fleeting) heals() error {
	_, _, err := f.step("Heals", func() error {
		return f.healMany(func(name string) (err error) {
			if f.results.engine != holdfastName {
				// Left alone, Flux would wait for its interval.
				_, err = f.ask(object.NewID(object.Kustomization, namespace, name[:len(name)-len("-1")]))
			}
			return err
		})
	})
	return err
}

func (f *fleeting) status() error {
	took, _, err := f.step("Status", func() error { return f.command("holdfast", "status") })
	f.results.addTime("holdfast status", took)
	return err
}

// rollout heals the objects of releases while a commit changes every Kustomization.
func (f *fleeting) rollout() error {
	var targets []object.ID
	for _, release := range f.releases[:min(len(f.releases), 100)] {
		id, err := f.followConfig(release.Name)
		if targets = append(targets, id); err != nil {
			return err
		}
	}
	err := f.writeFleet("two")
	commit, commitErr := f.repo.Commit("main", "Change everything")
	if err = errors.Join(err, commitErr); err != nil {
		return err
	}
	var times []time.Duration
	err = f.note("A commit that changes every app", func() error {
		_, err := f.ask(sourceID)
		done := make(chan error, 1)
		go func() { done <- f.await(f.kustomizations, isAt(commit)) }()
		for i := 0; err == nil && i < len(targets) && (i == 0 || len(done) == 0); i++ {
			time.Sleep(time.Duration(*apps) * time.Millisecond / 4)
			var took time.Duration
			took, err = f.heal(targets[i], func() error { return nil })
			times = append(times, took)
		}
		return errors.Join(err, <-done)
	})
	if err == nil {
		f.results.addTime("A heal during that, median", percentile(times, 50))
		f.results.addTime("A heal during that, p99", percentile(times, 99))
	}
	return err
}

// restart counts the writes of a restart with nothing to do, and then times one with an edit waiting.
func (f *fleeting) restart() error {
	if err := f.stopEngine(); err != nil {
		return err
	}
	_, requests, err := f.step("Restart", func() error { defer time.Sleep(3 * time.Second); return f.start(f.run) })
	writes := slices.DeleteFunc(requests, func(r e2e.Request) bool { return r.Verb == "get" || r.Verb == "list" })
	f.results.add("Restart, writes", "", float64(len(writes)))
	id, followErr := f.followConfig(appName(*apps-1) + "-0")
	if err = errors.Join(err, followErr, f.stopEngine()); err != nil {
		return err
	}
	took, err := f.heal(id, func() error { return f.start(f.run) })
	f.results.addTime("Restart, from exec to the first heal", took)
	return err
}

// floor sends the same writes straight to the API server.
func (r *run) floor() error {
	var texts []string
	for i := range *apps {
		files := appFiles(appName(i), "one")
		for _, name := range sortedKeys(files) {
			texts = append(texts, files[name])
		}
	}
	took, _, err := r.step(firstApply, func() error { _, err := r.apply(texts...); return err })
	if r.results.addTime(firstApply, took); err != nil {
		return err
	}
	return r.healMany(func(name string) error { _, err := r.apply(configMap(name, "one")); return err })
}

// large measures one big unit, and one big repository.
func (r *run) large() (err error) {
	files := map[string]string{}
	for i := range 5000 {
		files[fmt.Sprintf("config-%d.yaml", i)] = configMap(fmt.Sprint("big-", i), "one")
	}
	if err := errors.Join(r.writeFolder("apps/big", files), r.writeFolder("apps/small", appFiles("small", "one"))); err != nil {
		return err
	}
	var big, small []object.ID
	if _, err := r.publish(); err != nil {
		return err
	}
	if err := errors.Join(r.create([]string{fmt.Sprintf(kustomization, "small")}, &small)(),
		r.note("5,000 objects in one unit, first apply", r.create([]string{fmt.Sprintf(kustomization, "big")}, &big))); err != nil {
		return err
	}
	live, _, _, err := r.oneLine("apps/big/config-0.yaml", "big-0", big)
	r.results.addTime("5,000 objects in one unit, one changed", live)
	for i := 5000; err == nil && i < 50_000; i++ {
		err = r.write(fmt.Sprintf("other/%d/%d.yaml", i/100, i), configMap(fmt.Sprint("other-", i), "one"))
	}
	for _, name := range []string{"50,000 files, first fetch", "50,000 files, one changed"} {
		if err == nil {
			live, _, _, err = r.oneLine("apps/small/config-0.yaml", "small-0", small)
			r.results.addTime(name, live)
		}
	}
	return errors.Join(err, (&fleeting{run: r}).rest())
}

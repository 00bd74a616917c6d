// Fleet measures Holdfast, and optionally Flux, on a generated fleet. Each engine gets a fresh sandbox, one after the
// other. It reads /proc, and so needs Linux. Run it with make bench.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"holdfast/e2e"
)

var (
	fluxDir = flag.String("flux", "", "a `folder` with Flux's three controllers in bin/ and their CRDs in crds/")
	apps    = flag.Int("apps", 100, "how many Kustomizations, and as many HelmReleases")
	large   = flag.Bool("large", false, "measure one Kustomization of 5,000 objects and a repository of 50,000 files instead")
	chart   = flag.String("chart", "", "an SVG `file` to draw the comparison in")
	listen  = flag.String("listen", "127.0.0.1:0", "the `address` at which Holdfast serves its profiles")
	verbose = flag.Bool("v", false, "print the requests and the processor time of each step")
)

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := compare(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func compare(ctx context.Context) error {
	type trial struct {
		name  string
		start starter
		steps func(*run) error
	}
	trials := []trial{{holdfastName, startHoldfast, (*run).fleet}, {floorName, nil, (*run).floor}}
	if *large {
		trials = []trial{{holdfastName, startHoldfast, (*run).large}}
	} else if *fluxDir != "" {
		trials = append(trials, trial{"Flux", fluxWith(), (*run).fleet}, trial{"Flux, tuned", fluxWith("--concurrent=10", "--requeue-dependency=5s"), (*run).fleet})
	}
	var all []results
	for _, t := range trials {
		measured, err := measure(ctx, t.name, t.start, t.steps)
		if err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		all = append(all, measured)
	}
	fmt.Print(table(all))
	if *chart == "" {
		return nil
	}
	return os.WriteFile(*chart, []byte(draw(all)), 0o644)
}

func measure(ctx context.Context, name string, start starter, steps func(*run) error) (_ results, err error) {
	dir, err := os.MkdirTemp("", "holdfast-bench-")
	if err != nil {
		return results{}, err
	}
	sandbox, err := e2e.StartSandbox("--no-workloads")
	if err != nil {
		return results{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	r := &run{ctx: ctx, sandbox: sandbox, dir: dir, start: start, results: results{engine: name}}
	defer func() {
		cancel()
		if err = errors.Join(err, r.stopEngine(), sandbox.Close()); err != nil {
			err = fmt.Errorf("%w; the logs are in %s", err, dir)
		} else {
			err = os.RemoveAll(dir)
		}
	}()
	if r.repo, err = sandbox.Repo("fleet", filepath.Join(dir, "repo")); err == nil {
		err = r.prepare()
	}
	if err == nil {
		err = steps(r)
	}
	return r.results, err
}

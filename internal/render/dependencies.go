package render

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"holdfast/internal/object"

	"github.com/Masterminds/semver/v3"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

const deepestDependency = 20

// addDependencies puts under charts/ whatever Chart.yaml asks for and the folder lacks.
func (f chartFiles) addDependencies(t *tree, dir string, options ChartOptions, depth int) error {
	if depth > deepestDependency {
		return errors.New("the chart depends on itself; remove the circle of file:// dependencies")
	}
	loaded, err := f.load()
	if err != nil {
		return err
	}
	var present []*chart.Metadata
	for _, subchart := range loaded.Dependencies() {
		present = append(present, subchart.Metadata)
	}
	for _, wanted := range loaded.Metadata.Dependencies {
		if slices.ContainsFunc(present, func(have *chart.Metadata) bool { return satisfies(have, wanted) }) {
			continue
		}
		files, err := readDependency(t, dir, locked(wanted, loaded.Lock), options, depth)
		var subchart *chart.Chart
		if err == nil {
			subchart, err = files.load()
		}
		if err != nil {
			return fmt.Errorf("dependency %s: %w", wanted.Name, err)
		}
		if !satisfies(subchart.Metadata, wanted) {
			return fmt.Errorf("dependency %s %s: found %s %s instead; correct Chart.yaml", wanted.Name, wanted.Version, subchart.Name(), subchart.Metadata.Version)
		}
		present = append(present, subchart.Metadata)
		for name, data := range files {
			f[path.Join("charts", subchart.Name()+"-"+subchart.Metadata.Version, name)] = data
		}
	}
	return nil
}

func satisfies(have *chart.Metadata, wanted *chart.Dependency) bool {
	if have.Name != wanted.Name || wanted.Version == "" {
		return have.Name == wanted.Name
	}
	constraint, err := semver.NewConstraint(wanted.Version)
	if err != nil {
		return false
	}
	version, err := semver.NewVersion(have.Version)
	return err == nil && constraint.Check(version)
}

// locked returns the dependency at the version that Chart.lock pins, if that still fits.
func locked(wanted *chart.Dependency, lock *chart.Lock) chart.Dependency {
	pinned := *wanted
	if lock != nil {
		for _, entry := range lock.Dependencies {
			if entry != nil && satisfies(&chart.Metadata{Name: entry.Name, Version: entry.Version}, wanted) {
				pinned.Version = entry.Version
			}
		}
	}
	return pinned
}

func readDependency(t *tree, dir string, wanted chart.Dependency, options ChartOptions, depth int) (chartFiles, error) {
	switch local, isLocal := strings.CutPrefix(wanted.Repository, "file://"); {
	case wanted.Repository == "":
		return nil, errors.New("charts/ has no fitting version, and Chart.yaml names no repository; add one of them")
	case isLocal:
		files, _, err := readChart(t, clean(path.Join(dir, local)), options, depth+1)
		return files, err
	case options.Fetch == nil:
		return nil, fmt.Errorf("%s cannot be reached from here; run helm dependency build, and commit charts/", object.WithoutPassword(wanted.Repository))
	}
	files, err := options.Fetch(wanted.Repository, wanted.Name, wanted.Version)
	if err != nil {
		return nil, err
	}
	return readUnpacked(newTree(files))
}

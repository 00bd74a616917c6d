package convert

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"holdfast/internal/object"
)

// flags are those of fluxd or the Helm Operator. They are nil if the program was not found.
type flags map[string]flag

type flag struct {
	value string
	at    object.Origin
}

var commandLine = object.Origin{File: "the command line"}

func (f flags) text(name, fallback string) string { return cmp.Or(f[name].value, fallback) }

func (f flags) on(name string) bool {
	on, _ := strconv.ParseBool(f[name].value) // what is not set is off
	return on
}

func (f flags) paths() (paths []string) {
	for name := range strings.SplitSeq(f["git-path"].value, ",") {
		paths = append(paths, cleanPath(name))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// parseFlags reads --name=value, --name value, and --name for true.
func parseFlags(args []flag) flags {
	f := flags{}
	for i, arg := range args {
		name, value, hasValue := strings.Cut(strings.TrimPrefix(arg.value, "--"), "=")
		switch {
		case !strings.HasPrefix(arg.value, "--"):
			continue
		case !hasValue && i+1 < len(args) && !strings.HasPrefix(args[i+1].value, "-"):
			value = args[i+1].value
		case !hasValue:
			value = "true"
		}
		if earlier, ok := f[name]; ok && (name == "git-path" || name == "enabled-helm-versions") {
			value = earlier.value + "," + value
		}
		f[name] = flag{value, arg.at}
	}
	return f
}

const (
	fluxd        = "flux"
	helmOperator = "helm-operator"
)

var daemonImage = regexp.MustCompile(`(?:^|/)(?:fluxcd|weaveworks)/(flux|helm-operator)(?:-prerelease)?(?:[:@]|$)`)

// daemonContainer finds the container of a Deployment that runs fluxd or the Helm Operator. A patch may name no image.
func daemonContainer(deployment *yaml.Node) (program string, container *yaml.Node) {
	if text(deployment, "kind") != "Deployment" {
		return "", nil
	}
	for _, container := range elements(find(deployment, "spec", "template", "spec", "containers").value) {
		name := strings.TrimPrefix(text(container, "name"), "flux-")
		if match := daemonImage.FindStringSubmatch(text(container, "image")); match != nil {
			return match[1], container
		} else if name == helmOperator || name == fluxd && holds(container, func(n *yaml.Node) bool { return strings.HasPrefix(n.Value, "--git-url") }) {
			return name, container
		}
	}
	return "", nil
}

func daemonOf(node *yaml.Node) string {
	program, _ := daemonContainer(node)
	return program
}

// daemonFlags returns a Deployment's flags, with the variables that it sets in the open filled in.
func (i *item) daemonFlags() flags {
	_, container := daemonContainer(i.node)
	var variables []string
	for _, variable := range elements(find(container, "env").value) {
		if value := text(variable, "value"); value != "" {
			variables = append(variables, "$("+text(variable, "name")+")", value)
		}
	}
	var args []flag
	for _, arg := range slices.Concat(elements(find(container, "command").value), elements(find(container, "args").value)) {
		args = append(args, flag{strings.NewReplacer(variables...).Replace(text(arg)), i.file.at(arg)})
	}
	return parseFlags(args)
}

// readFluxd finds the flags of fluxd, and keeps the repository from starting it again.
func (c *conversion) readFluxd() error {
	var args []flag
	for _, arg := range c.Flags {
		args = append(args, flag{arg, commandLine})
	}
	given := parseFlags(args)
	var all, candidates []*item
	for _, i := range c.items {
		if daemonOf(i.node) == fluxd {
			all = append(all, i)
			if own := i.daemonFlags(); own["git-url"].value != "" && (given["git-path"].value == "" || slices.Equal(own.paths(), given.paths())) {
				candidates = append(candidates, i)
			}
		}
	}
	if patches := slices.DeleteFunc(slices.Clone(candidates), func(i *item) bool { return !c.layout.patches[i.file.name] }); len(patches) == 1 && len(candidates) == 2 && candidates[0].GetName() == candidates[1].GetName() {
		candidates = patches
	}
	if len(all) == 1 {
		own := all[0].daemonFlags()
		if candidates = all; given["git-path"].value != "" && own["git-path"].value != "" && !slices.Equal(own.paths(), given.paths()) {
			c.otherFluxd, all, candidates = all[0], nil, nil
		}
	}
	// Given flags alone say nothing of manifest generation, so a .flux.yaml is taken to be in use.
	c.fluxd = flags{"manifest-generation": {"true", commandLine}}
	if len(candidates) == 1 {
		c.fluxd = candidates[0].daemonFlags()
	}
	for _, i := range all {
		if len(candidates) == 1 && i.GetName() == candidates[0].GetName() && (i == candidates[0] || i.daemonFlags()["git-url"].value == "" || c.layout.patches[candidates[0].file.name] && !c.layout.patches[i.file.name]) {
			c.stop(i, "fluxd")
		} else if text(i.node, "spec", "replicas") != "0" {
			c.obstacle(i.at(), "this is one of several fluxd, and its flags were not read; choose it with its --git-path, or set replicas: 0 here once what it syncs is converted")
		}
	}
	maps.Copy(c.fluxd, given)
	return c.checkDurations()
}

// reportOtherFluxd tells of a lone fluxd whose paths are not the given ones.
func (c *conversion) reportOtherFluxd() {
	i := c.otherFluxd
	if i == nil {
		return
	}
	c.note(i.daemonFlags()["git-path"].at, "this fluxd syncs other paths, so only the given flags were used; pass all that your cluster's fluxd has, such as --git-url and --git-branch")
	if c.synced(i.file.name) && text(i.node, "spec", "replicas") != "0" {
		c.obstacle(i.at(), "this would start a fluxd of other paths again; pass its --git-path, or set replicas: 0 here once what it syncs is converted")
	}
}

// readOperator finds the flags of the Helm Operator, and stops those that are synced. Others may be another cluster's.
func (c *conversion) readOperator() error {
	all := slices.DeleteFunc(slices.Clone(c.items), func(i *item) bool { return daemonOf(i.node) != helmOperator })
	synced := slices.DeleteFunc(slices.Clone(all), func(i *item) bool { return !c.synced(i.file.name) })
	for _, i := range synced {
		c.stop(i, "the Helm Operator")
	}
	if len(synced) > 0 {
		all = synced
	}
	// A patch's flags take the place of its base's, and a patch with none says nothing.
	overrides := func(i *item) bool { return c.layout.patches[i.file.name] && len(i.daemonFlags()) > 0 }
	deciding := slices.DeleteFunc(slices.Clone(all), func(i *item) bool {
		return !overrides(i) && slices.ContainsFunc(all, func(other *item) bool {
			return other.GetName() == i.GetName() && (c.layout.patches[i.file.name] && !c.layout.patches[other.file.name] ||
				overrides(other) && (len(synced) > 0 && c.targets != nil || c.layout.beside(other.file.name)[i.file.name]))
		})
	})
	for _, i := range deciding {
		// Where they disagree, Helm 2 is the answer that installs nothing twice.
		if own := i.daemonFlags(); c.operator == nil || own.helm2() && !c.operator.helm2() {
			c.operator = own
		}
	}
	return c.checkDurations()
}

func (f flags) helm2() bool { return strings.Contains(f.text("enabled-helm-versions", "v2"), "v2") }

func (c *conversion) checkDurations() error {
	for _, f := range []flags{c.fluxd, c.operator} {
		for _, name := range []string{"git-poll-interval", "git-timeout", "sync-interval", "automation-interval", "registry-poll-interval", "charts-sync-interval"} {
			if d, err := time.ParseDuration(f.text(name, "1m")); err != nil || d <= 0 {
				return fmt.Errorf("%s: --%s is no length of time; write one like 5m", f[name].at, name)
			}
		}
	}
	return nil
}

// stop scales a Deployment to zero. Healing would otherwise start what a person has stopped.
func (c *conversion) stop(i *item, program string) {
	replicas := i.find("spec", "replicas")
	switch {
	case text(i.node, "spec", "replicas") == "0":
		return
	case !i.editable("spec") || replicas.key != nil && (replicas.value.Tag != "!!int" || i.file.aliased[replicas.value]):
		c.obstacle(i.at(), "this would start %s again, and cannot be edited; set replicas: 0", program)
		return
	case replicas.key != nil:
		i.file.set(replicas.value, "0")
	default:
		i.file.insert(i.find("spec"), "replicas: 0")
	}
	c.note(i.at("spec", "replicas"), "%s now has no replicas, so that it stays stopped; remove its manifests once all is live", program)
}

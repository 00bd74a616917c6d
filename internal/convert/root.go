package convert

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"holdfast/internal/object"
)

const (
	sourceAPI    = "source.toolkit.fluxcd.io/v1"
	rootFile     = "sync.yaml"
	kustomizeAPI = "kustomize.toolkit.fluxcd.io/v1"
)

// home is the folder of the root and the image policies.
func (c *conversion) home() string {
	if c.Into != "" {
		return path.Clean(c.Into)
	} else if len(c.targets) == 1 && c.targets[0].plain() && c.layout.overlays[c.targets[0].dir] == nil && !c.startedAtTop() {
		return path.Join(c.targets[0].dir, c.Namespace)
	}
	return c.Namespace
}

// startedAtTop reports whether a run that knew no paths has left policies at the top.
func (c *conversion) startedAtTop() bool {
	return c.exists(path.Join(c.Namespace, imagesFile)) && !c.exists(path.Join(c.targets[0].dir, c.Namespace))
}

// scanned reports whether a folder is read as part of a plain target.
func (c *conversion) scanned(dir string) bool {
	return slices.ContainsFunc(c.targets, func(t target) bool { return t.plain() && within(dir, t.dir) && c.layout.overlays[t.dir] == nil })
}

// writeRoot declares the source and the Kustomizations that do fluxd's job, and returns their file.
func (c *conversion) writeRoot() string {
	if c.fluxd["git-url"].value == "" {
		c.adviseOnRoot()
		return ""
	}
	name := path.Join(c.home(), rootFile)
	units := c.rootUnits()
	if f := c.files[name]; f != nil {
		for _, unit := range units {
			if !slices.ContainsFunc(f.items, func(i *item) bool { return object.Text(i.Object.Object, "spec", "path") == unit.path }) {
				c.obstacle(object.Origin{File: name, Line: 1}, "the file is kept as it is, and does not sync %s; remove it to have it written again, or for another cluster pass --into", unit.path)
			}
		}
		return name
	}
	f := c.open(name)
	f.add(c.rootSource())
	for _, unit := range units {
		o := newObject(kustomizeAPI, "Kustomization", c.Namespace, unit.name)
		spec := o.in("spec").set("interval", c.fluxd.text("sync-interval", "5m")).set("path", unit.path)
		spec.in("prune").value = "false"
		spec.flag("prune", c.fluxd.on("sync-garbage-collection") && !c.fluxd.on("sync-garbage-collection-dry"))
		spec.set("sourceRef.kind", "GitRepository").set("sourceRef.name", c.Namespace)
		if c.fluxd.on("sops") {
			spec.set("decryption.provider", "sops").set("decryption.secretRef.name", "sops-keys")
		}
		f.add(o)
	}
	c.reportFlags()
	return name
}

type rootUnit struct{ name, path string }

// rootUnits returns one Kustomization for each target, and one for the root's own folder if none of those reads it.
func (c *conversion) rootUnits() (units []rootUnit) {
	add := func(name, dir string) {
		name = unique(name, func(name string) bool {
			return slices.ContainsFunc(units, func(u rootUnit) bool { return u.name == name })
		})
		units = append(units, rootUnit{name, "./" + strings.TrimPrefix(path.Clean("/"+dir), "/")})
	}
	if !c.scanned(c.home()) {
		add(c.Namespace, c.home())
	}
	for _, t := range c.targets {
		switch {
		case t.plain() && within(c.home(), t.dir) && c.scanned(c.home()):
			add(c.Namespace, t.dir)
		case t.plain():
			add(cmp.Or(slug(t.dir), "cluster"), t.dir)
		case t.built:
			if dir, ok := c.buildFolder(t); ok {
				add(cmp.Or(slug(t.dir), "cluster"), dir)
			}
		}
	}
	for dir, o := range c.layout.overlays {
		if slices.ContainsFunc(c.targets, func(t target) bool { return t.plain() && within(dir, t.dir) }) {
			c.note(o.file.at(o.node), "fluxd read every file of this folder, and now this kustomization file decides; see that it lists them all")
		}
	}
	return units
}

func (c *conversion) rootSource() *outline {
	url := c.fluxd["git-url"]
	address, hadLogin := gitAddress(url.value)
	o := newObject(sourceAPI, "GitRepository", c.Namespace, c.Namespace)
	spec := o.in("spec").set("interval", c.fluxd.text("git-poll-interval", "5m")).set("timeout", c.fluxd["git-timeout"].value)
	spec.set("url", address).set("ref.branch", c.fluxd.text("git-branch", "master"))
	switch secret := c.deployKey(); {
	case strings.Contains(address+c.fluxd["git-branch"].value, "$("):
		c.obstacle(url.at, "the URL or the branch comes from a variable that is not in the repository; correct it in %s/sync.yaml", c.home())
	case !isGitAddress(address):
		c.obstacle(url.at, "a GitRepository takes only https, http and ssh URLs; correct it in %s/sync.yaml", c.home())
	case strings.HasPrefix(address, "ssh://"):
		spec.set("secretRef.name", secret)
		c.note(url.at, "copy fluxd's key to the Secret %s/%s as identity, and add known_hosts", c.Namespace, secret)
	case hadLogin:
		spec.set("secretRef.name", secret)
		c.note(url.at, "the login was taken out of the URL; put it in the Secret %s/%s as username and password", c.Namespace, secret)
	}
	if mode := cmp.Or(c.fluxd["git-verify-signatures-mode"], c.fluxd["git-verify-signatures"]); mode.value != "" && mode.value != "none" && mode.value != "false" {
		spec.set("verify.mode", "HEAD").set("verify.secretRef.name", "git-signers")
		c.note(mode.at, "only the newest commit's signature is checked; put the public keys in the Secret %s/git-signers", c.Namespace)
	}
	if charts := c.chartsInTheWay(); charts != nil {
		// Any pattern switches off the default ones, of which these matter to a plain folder.
		spec.block("ignore", append(charts, ".github/", ".circleci/", ".travis.yml", ".gitlab-ci.yml", ".sops.yaml", generatorFile))
	}
	return o
}

func (c *conversion) deployKey() string { return c.fluxd.text("k8s-secret-name", "flux-git-deploy") }

// chartsInTheWay lists the charts that fluxd stepped over and a Kustomization would not, as patterns.
func (c *conversion) chartsInTheWay() (patterns []string) {
	for _, chart := range c.charts {
		if c.scanned(chart) {
			patterns = append(patterns, "/"+chart+"/")
		}
	}
	return patterns
}

func (c *conversion) adviseOnRoot() {
	if !slices.ContainsFunc(slices.Collect(maps.Values(c.files)), (*file).changed) || c.files[path.Join(c.home(), rootFile)] != nil {
		return
	}
	c.note(commandLine, "fluxd's --git-url is not known, so nothing syncs the repository yet; run this again with it, and with fluxd's other flags")
	for _, chart := range c.charts {
		if c.synced(chart) {
			c.note(object.Origin{File: path.Join(chart, "Chart.yaml"), Line: 1}, "fluxd stepped over charts, and a Kustomization does not; if you write the root yourself, keep this folder out of its path, or in its source's ignore")
		}
	}
}

var (
	// settledFlags are converted, or only tuned fluxd itself.
	settledFlags = regexp.MustCompile(`^(git-(url|branch|path|poll-interval|timeout|readonly|user|email|ci-skip.*|verify-signatures.*)|` +
		`sync-(interval|garbage-collection.*)|manifest-generation|automation-interval|registry-(poll-interval|disable-scanning|rps|burst|trace|cache-expiry)|` +
		`k8s-(secret-.*|default-namespace|verbosity|in-cluster)|memcached-.*|ssh-keygen-.*|listen.*|log-format)$`)
	flagAdvice = map[string]string{
		"sops":                    "needs its keys in the Secret sops-keys beside the root, under names that end in .asc or .agekey",
		"git-signing-key":         "is not carried over; to sign image updates, set git.commit.signingKey in the ImageUpdateAutomation",
		"git-secret":              "has no equivalent; encrypt those files with SOPS",
		"git-label":               noSyncTag,
		"git-sync-tag":            noSyncTag,
		"git-notes-ref":           noSyncTag,
		"sync-state":              noSyncTag,
		"sync-timeout":            "is not carried over; set timeout in the Kustomization if its default does not do",
		"k8s-allow-namespace":     noNamespaceLimit,
		"k8s-namespace-whitelist": noNamespaceLimit,
	}
)

const (
	noSyncTag        = "has no equivalent, since progress is not kept in Git; read it from holdfast status"
	noNamespaceLimit = "has no equivalent, so objects of other namespaces would now be applied; give the Kustomization a serviceAccountName with rights in those alone"
)

func (c *conversion) reportFlags() {
	for name, f := range c.fluxd {
		if advice := flagAdvice[name]; !settledFlags.MatchString(name) && f.value != "false" {
			if strings.HasPrefix(name, "registry-") || name == "docker-config" {
				advice = "is not carried over; each ImageRepository has its own settings and secretRef"
			}
			c.note(f.at, "--%s %s", name, cmp.Or(advice, "has no equivalent; see that nothing depends on it"))
		}
	}
}

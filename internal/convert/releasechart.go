package convert

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	scpAddress = regexp.MustCompile(`^((?:[\w.-]+@)?[\w.-]+):/?([^/].*)$`)
	// Git took ssh://host:org/repo too.
	halfSCPAddress = regexp.MustCompile(`^(ssh://[^/:]+):(\d*[^\d/].*)$`)
	fullCommit     = regexp.MustCompile(`^[0-9a-f]{40}$`)
	shortCommit    = regexp.MustCompile(`^[0-9a-f]{7,39}$`)
	versionLike    = regexp.MustCompile(`(^|[-/])v?\d+\.\d+\.\d+|^v\d+(\.\d+)?$`)
)

// closedRepositories were shut down in 2020, and their charts moved.
var closedRepositories = map[string]string{
	"https://kubernetes-charts.storage.googleapis.com":           "https://charts.helm.sh/stable",
	"https://kubernetes-charts-incubator.storage.googleapis.com": "https://charts.helm.sh/incubator",
}

// gitAddress returns a URL as a source takes it, and whether a login was taken out of it.
func gitAddress(url string) (address string, hadLogin bool) {
	if !strings.Contains(url, "://") {
		return scpAddress.ReplaceAllString(url, "ssh://$1/$2"), false
	}
	return urlLogin.ReplaceAllString(halfSCPAddress.ReplaceAllString(url, "$1/$2"), "$1"), urlLogin.MatchString(url)
}

func isWebAddress(url string) bool {
	return strings.HasPrefix(url, "https://") || strings.HasPrefix(url, "http://")
}

func isGitAddress(url string) bool { return isWebAddress(url) || strings.HasPrefix(url, "ssh://") }

// planChart gives a release a source of its own, in its file. Whatever applies the one thus applies the other.
func (c *conversion) planChart(r *release) {
	chart, kind := r.old.Chart, "HelmRepository"
	if chart.Git != "" {
		kind = "GitRepository"
	}
	namespace := r.GetNamespace()
	if r.homeless {
		namespace = r.namespace
	}
	name := unique(r.GetName(), func(name string) bool {
		return kind == "GitRepository" && name == c.Namespace || slices.ContainsFunc(c.items, func(i *item) bool {
			return i.GetName() == name && (i.GetKind() == kind || i.isOldRelease() && name != r.GetName()) && (i.GetNamespace() == namespace || i.GetNamespace() == "" || namespace == "")
		})
	})
	r.source = newObject(sourceAPI, kind, namespace, name)
	switch {
	case chart.Git != "" && chart.Repository == "" && chart.Path != "":
		c.planGitChart(r)
	case chart.Git == "" && chart.Repository != "" && chart.Name != "" && chart.Version != "":
		r.planRepositoryChart()
	default:
		r.refuse(r.at("spec", "chart"), "spec.chart needs either git and path, or repository, name and version; complete it")
	}
	idle := []string{"ref", "path", "secretRef", "skipDepUpdate"}
	if chart.Git != "" {
		if idle = []string{"name", "version", "chartPullSecret"}; !isWebAddress(chart.Git) {
			idle = append(idle, "secretRef")
		}
	}
	for _, e := range writtenOut(r.find("spec", "chart").value) {
		if slices.Contains(idle, e.key.Value) {
			r.note(r.file.at(e.key), "chart.%s had no effect with this kind of URL, and is left out; see that nothing depends on it", e.key.Value)
		}
	}
	r.spec.set("chart.spec.sourceRef.kind", kind).set("chart.spec.sourceRef.name", name)
	if base := cmp.Or(chart.Name, path.Base(chart.Path)); base == fluxd || base == helmOperator {
		r.spec.flag("suspend", true)
		r.note(r.at("spec", "chart"), "this release looks like Flux v1 itself, and is suspended so that it stays stopped; remove it once all is live")
	}
}

func (c *conversion) planGitChart(r *release) {
	chart := r.old.Chart
	r.spec.set("chart.spec.chart", cleanPath(chart.Path)).set("chart.spec.reconcileStrategy", "Revision")
	address, hadLogin := gitAddress(chart.Git)
	source := r.source.in("spec").set("interval", c.operator.text("git-poll-interval", "5m")).set("url", address)
	switch ref, at := cmp.Or(chart.Ref, c.operator.text("git-default-ref", "master")), r.atField("chart.ref"); {
	case fullCommit.MatchString(ref):
		source.set("ref.commit", ref)
	case shortCommit.MatchString(ref):
		r.refuse(at, "the ref looks like a commit that is cut short; write all 40 digits, or refs/heads/%s for a branch", ref)
	case strings.HasPrefix(ref, "refs/"):
		source.set("ref.name", ref)
	case versionLike.MatchString(ref):
		source.set("ref.tag", ref)
		r.note(at, "%s is taken for a tag; if it is a branch, say so in the GitRepository", ref)
	default:
		if source.set("ref.branch", ref); !slices.Contains([]string{"master", "main", c.fluxd["git-branch"].value}, ref) {
			r.note(at, "%s is taken for a branch; if it is a tag, say so in the GitRepository", ref)
		}
	}
	switch at := r.atField("chart.git"); {
	case !isGitAddress(address):
		r.refuse(at, "a GitRepository takes only https, http and ssh URLs; use one of those")
	case !isWebAddress(address):
		source.set("secretRef.name", c.deployKey())
		r.topics["key "+r.namespace] = noteAt(at, "the Helm Operator's SSH key is not shared; put one that may read the chart in the Secret %s, as identity with known_hosts", r.local(c.deployKey()))
	case chart.SecretRef != nil:
		source.set("secretRef.name", r.nearby(*chart.SecretRef, "Secret", "chart.secretRef"))
	case hadLogin:
		r.moveLogin("chart.git")
	}
	if chart.SkipDepUpdate {
		r.note(r.atField("chart.skipDepUpdate"), "skipDepUpdate is gone, since only what the chart's charts/ folder lacks is fetched; keep its dependencies there")
	}
}

func (r *release) planRepositoryChart() {
	chart, at := r.old.Chart, r.atField("chart.repository")
	r.spec.set("chart.spec.chart", chart.Name).set("chart.spec.version", chart.Version)
	address, query, _ := strings.Cut(urlLogin.ReplaceAllString(chart.Repository, "$1"), "?")
	if moved := closedRepositories[strings.TrimRight(address, "/")]; moved != "" {
		address = moved
		r.note(at, "this repository has closed, so the source names its archive, %s; look for a chart that is still maintained", moved)
	}
	source := r.source.in("spec").set("interval", "10m").set("url", address)
	switch {
	case strings.HasPrefix(address, "oci://"):
		source.set("type", "oci")
	case !isWebAddress(address):
		r.refuse(at, "the repository needs a Helm plugin; serve it over https or from an OCI registry, or convert it by hand to a Bucket")
	case query != "":
		r.note(at, "the query was taken out of the URL; if it was a token, give the HelmRepository a secretRef")
	}
	if chart.ChartPullSecret != nil {
		source.set("secretRef.name", chart.ChartPullSecret.Name)
		r.note(r.atField("chart.chartPullSecret"), "the Helm Operator never read chartPullSecret, and now it is used; see that the Secret %s has username and password", r.local(chart.ChartPullSecret.Name))
	} else if urlLogin.MatchString(chart.Repository) {
		r.moveLogin("chart.repository")
	}
}

func (r *release) moveLogin(field string) {
	secret := r.GetName() + "-chart-login"
	r.source.set("spec.secretRef.name", secret)
	r.note(r.atField(field), "the login was taken out of the URL; put it in the Secret %s as username and password", r.local(secret))
}

// local names an object beside the release, for a note.
func (r *release) local(name string) string {
	return cmp.Or(r.namespace, "<each namespace>") + "/" + name
}

// nearby returns the name that a referenced object needs to have in the release's namespace.
func (r *release) nearby(ref oldReference, kind, field string) string {
	if ref.Namespace == "" || ref.Namespace == r.namespace {
		return ref.Name
	}
	name := ref.Namespace + "-" + ref.Name
	r.note(r.atField(field), "a reference cannot leave its namespace; copy the %s %s/%s to %s, and until then the release is not touched", kind, ref.Namespace, ref.Name, r.local(name))
	return name
}

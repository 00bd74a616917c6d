package convert

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// imagePathKey is an annotation that tells where a chart's values name an image.
var imagePathKey = regexp.MustCompile(`^(registry|repository|tag)\.fluxcd\.io/(.+)$`)

// workload is an object, and then the patches that are laid over it.
type workload []*item

// field is a scalar, in the last layer that sets it.
type field struct {
	of   *item
	path []string
}

func (f field) text() string {
	if f.of == nil {
		return ""
	}
	return text(f.of.node, f.path...)
}

// container is where a workload names an image. Registry and tag may be part of the repository.
type container struct{ registry, repository, tag field }

func (w workload) field(path ...string) field {
	for _, i := range slices.Backward(w) {
		if text(i.node, path...) != "" {
			return field{i, path}
		}
	}
	return field{}
}

// containers finds the images that Flux v1 saw, by the names that it gave them.
func (w workload) containers(policies map[string]annotation) map[string]container {
	if w[0].GetKind() == "HelmRelease" {
		return w.chartImages(policies)
	}
	found := map[string]container{}
	for _, i := range w {
		for _, list := range []string{"initContainers", "containers"} {
			path := append(i.podSpec(), list)
			for n, node := range elements(i.find(path...).value) {
				if text(node, "image") != "" {
					found[text(node, "name")] = container{repository: field{i, append(slices.Clone(path), strconv.Itoa(n), "image")}}
				}
			}
		}
	}
	return found
}

func (i *item) podSpec() []string {
	if i.GetKind() == "CronJob" {
		return []string{"spec", "jobTemplate", "spec", "template", "spec"}
	}
	return []string{"spec", "template", "spec"}
}

func (w workload) chartImages(policies map[string]annotation) map[string]container {
	value := func(path ...string) field { return w.field(append([]string{"spec", "values"}, path...)...) }
	under := func(path ...string) container {
		at := func(keys ...string) field { return value(slices.Concat(path, keys)...) }
		if at("image").of != nil {
			return container{at("registry"), at("image"), at("tag")}
		}
		return container{at("image", "registry"), at("image", "repository"), at("image", "tag")}
	}
	found := map[string]container{"chart-image": under()}
	for _, i := range w {
		for _, e := range entries(i.find("spec", "values").value) {
			found[e.key.Value] = under(e.key.Value)
		}
	}
	for key := range policies {
		if match := imagePathKey.FindStringSubmatch(key); match != nil && match[1] == "repository" {
			mapped := func(part string) field {
				return value(strings.Split(policies[part+".fluxcd.io/"+match[2]].text(), ".")...)
			}
			found[match[2]] = container{mapped("registry"), mapped("repository"), mapped("tag")}
		}
	}
	maps.DeleteFunc(found, func(_ string, c container) bool { return c.repository.of == nil })
	return found
}

// image returns the name without a tag, and the tag.
func (c container) image() (name, tag string) {
	name, tag = strings.TrimPrefix(c.registry.text()+"/"+c.repository.text(), "/"), c.tag.text()
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		return name[:colon], name[colon+1:]
	}
	return name, tag
}

// updated returns the field that an update writes, and the suffix of its marker.
func (c container) updated() (field, string) {
	if c.tag.of != nil {
		return c.tag, ":tag"
	}
	return c.repository, ""
}

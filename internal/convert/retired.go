package convert

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"holdfast/internal/object"
)

// retiredAPIs follows Kubernetes' Deprecated API Migration Guide. The first row that fits counts, and one without kinds
// fits all. k8s.io/api cannot stand in for it, since it drops retired types.
var retiredAPIs = []struct{ versions, kinds, removed, successor string }{
	{"extensions/v1beta1", "Ingress", "1.22", "networking.k8s.io/v1"},
	{"extensions/v1beta1", "NetworkPolicy", "1.16", "networking.k8s.io/v1"},
	{"extensions/v1beta1", "PodSecurityPolicy", "1.16", "Pod Security Admission"},
	{"extensions/v1beta1 apps/v1beta1 apps/v1beta2", "DaemonSet Deployment ReplicaSet StatefulSet", "1.16", "apps/v1"},
	{"admissionregistration.k8s.io/v1beta1", "MutatingWebhookConfiguration ValidatingWebhookConfiguration", "1.22", "admissionregistration.k8s.io/v1"},
	{"apiextensions.k8s.io/v1beta1", "", "1.22", "apiextensions.k8s.io/v1"},
	{"apiregistration.k8s.io/v1beta1", "", "1.22", "apiregistration.k8s.io/v1"},
	{"certificates.k8s.io/v1beta1", "CertificateSigningRequest", "1.22", "certificates.k8s.io/v1"},
	{"coordination.k8s.io/v1beta1", "Lease", "1.22", "coordination.k8s.io/v1"},
	{"networking.k8s.io/v1beta1", "Ingress IngressClass", "1.22", "networking.k8s.io/v1"},
	{"rbac.authorization.k8s.io/v1beta1", "", "1.22", "rbac.authorization.k8s.io/v1"},
	{"scheduling.k8s.io/v1beta1", "PriorityClass", "1.22", "scheduling.k8s.io/v1"},
	{"storage.k8s.io/v1beta1", "CSIDriver CSINode StorageClass VolumeAttachment", "1.22", "storage.k8s.io/v1"},
	{"autoscaling/v2beta1", "", "1.25", "autoscaling/v2"},
	{"batch/v1beta1", "", "1.25", "batch/v1"},
	{"discovery.k8s.io/v1beta1", "", "1.25", "discovery.k8s.io/v1"},
	{"events.k8s.io/v1beta1", "", "1.25", "events.k8s.io/v1"},
	{"node.k8s.io/v1beta1", "", "1.25", "node.k8s.io/v1"},
	{"policy/v1beta1", "PodDisruptionBudget", "1.25", "policy/v1"},
	{"policy/v1beta1", "PodSecurityPolicy", "1.25", "Pod Security Admission"},
	{"autoscaling/v2beta2", "", "1.26", "autoscaling/v2"},
	{"flowcontrol.apiserver.k8s.io/v1beta1", "", "1.26", "flowcontrol.apiserver.k8s.io/v1"},
	{"storage.k8s.io/v1beta1", "CSIStorageCapacity", "1.27", "storage.k8s.io/v1"},
	{"flowcontrol.apiserver.k8s.io/v1beta2", "", "1.29", "flowcontrol.apiserver.k8s.io/v1"},
	{"flowcontrol.apiserver.k8s.io/v1beta3", "", "1.32", "flowcontrol.apiserver.k8s.io/v1"},
}

// retirement says when Kubernetes removed a kind's API and what to use, or returns "".
func retirement(apiVersion, kind string) string {
	for _, api := range retiredAPIs {
		if slices.Contains(strings.Fields(api.versions), apiVersion) && (api.kinds == "" || slices.Contains(strings.Fields(api.kinds), kind)) {
			return fmt.Sprintf("Kubernetes %s removed the %s of %s; move it to %s", api.removed, kind, apiVersion, api.successor)
		}
	}
	return ""
}

var (
	templateAPI  = regexp.MustCompile(`^apiVersion: *["']?([\w./]+)`)
	templateKind = regexp.MustCompile(`(?m)^kind: *["']?(\w+)`)
)

// reportRetired lists the objects in APIs that Kubernetes has removed. They are not rewritten, since fields and defaults differ.
func (c *conversion) reportRetired() {
	items := slices.Clone(c.items)
	for name, text := range c.opaque {
		if path.Ext(name) != ".json" && c.inChart(name) {
			c.reportRetiredInChart(name, text)
		} else if c.layout.settings(name) != nil { // only a kustomization file leads to JSON
			if f, err := parseFile(name, []byte(text)); err == nil {
				items = append(items, f.items...)
			}
		}
	}
	for _, i := range items {
		if advice := retirement(i.GetAPIVersion(), i.GetKind()); advice != "" && c.synced(i.file.name) {
			c.obstacle(i.at("apiVersion"), "%s, with any patch that picks %s", advice, i.GetName())
		}
	}
}

// reportRetiredInChart gives notes and no obstacles, since a template may never yield the line.
func (c *conversion) reportRetiredInChart(name, text string) {
	at := object.Origin{File: name}
	for document := range strings.SplitSeq(strings.TrimPrefix(text, "\ufeff"), "\n---") {
		kind := templateKind.FindStringSubmatch(document)
		for line := range strings.SplitSeq(document, "\n") {
			at.Line++
			if api := templateAPI.FindStringSubmatch(line); api != nil && kind != nil {
				if advice := retirement(api[1], kind[1]); advice != "" {
					c.note(at, "%s, if a release renders this", advice)
				}
			}
		}
	}
}

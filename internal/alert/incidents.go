package alert

import (
	"html"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// pagerDuty has one incident for each object. Only a recovery resolves it, since a heal may happen while the object still fails.
func pagerDuty(p provider, e Event) (requests []request, _ error) {
	about := e.InvolvedObject
	// It takes 512 KB, and JSON can make six bytes of one.
	payload := fields{
		"summary": clip(e.description()+": "+strings.ToLower(about.Kind+"/"+about.Name), 1024), "source": "Flux " + e.ReportingController,
		"timestamp": e.Timestamp, "custom_details": fields{"message": clip(e.Message, 20000), "metadata": e.Metadata},
	}
	incident := fields{"routing_key": p.channel, "dedup_key": about.UID, "event_action": "resolve"}
	if e.Severity == Error {
		payload["severity"], payload["component"], payload["group"] = Error, about.Name, about.Kind
		incident["event_action"], incident["payload"] = "trigger", payload
	}
	if e.Severity == Error || e.Well {
		requests = append(requests, post(at(p.address, "v2", "enqueue"), incident))
	}
	// The key of a ruleset takes no change events.
	if e.Severity != Error && e.Reason != "Progressing" && !strings.HasPrefix(p.channel, "R") {
		requests = append(requests, post(at(p.address, "v2", "change", "enqueue"), fields{"routing_key": p.channel, "payload": payload}))
	}
	return requests, nil
}

// opsgenie takes 130 characters of message, 15,000 of description and 8,000 of details, and shows HTML. Escaping can make five of one.
func opsgenie(p provider, e Event) ([]request, error) {
	details, room := map[string]string{"severity": e.Severity}, 7900
	for _, key := range slices.Sorted(maps.Keys(e.Metadata)) {
		name, value := html.EscapeString(key), html.EscapeString(clip(e.Metadata[key], 500))
		if room -= len(name) + len(value); room >= 0 && key != "severity" {
			details[name] = value
		}
	}
	return []request{post(p.address, fields{
		"message": clip(html.EscapeString(e.InvolvedObject.Kind+"/"+e.InvolvedObject.Name), 130), "description": html.EscapeString(clip(e.Message, 3000)), "details": details,
	}).with("Authorization", "GenieKey ", p.token)}, nil
}

var notInLabels = regexp.MustCompile(`^\d|\W`)

// alertmanager gets Flux's labels, which people's routes match. The alert ends by the server's resolve_timeout, once it is no longer repeated.
func alertmanager(p provider, e Event) ([]request, error) {
	labels, annotations := map[string]string{}, map[string]string{"message": e.Message}
	for key, value := range e.Metadata {
		if key == "summary" {
			annotations[key] = value
		} else {
			labels[notInLabels.ReplaceAllString(key, "_")] = value
		}
	}
	about, first := e.InvolvedObject, min(1, len(e.Reason))
	maps.Copy(labels, map[string]string{
		"alertname": "Flux" + about.Kind + strings.ToUpper(e.Reason[:first]) + strings.ToLower(e.Reason[first:]), "severity": e.Severity, "reason": e.Reason,
		"kind": about.Kind, "name": about.Name, "namespace": about.Namespace, "reportingcontroller": e.ReportingController,
	})
	alerts := []fields{{"labels": labels, "annotations": annotations, "startsAt": e.Timestamp}}
	return []request{post(p.address, alerts).bearer(p.token).basic(p.username, p.password)}, nil
}

// grafana gets Flux's tags, as far as they fit into the 500 characters that it allows them by default.
func grafana(p provider, e Event) ([]request, error) {
	about := e.InvolvedObject
	tags := []string{"flux", e.ReportingController, "kind: " + about.Kind, "name: " + about.Name, "namespace: " + about.Namespace}
	for _, key := range slices.Sorted(maps.Keys(e.Metadata)) {
		more := append(tags, strings.ReplaceAll(key, ":", "|")+": "+strings.ReplaceAll(e.Metadata[key], ":", "|"))
		if len(strings.Join(more, `","`))+len(`[""]`) <= 500 {
			tags = more
		}
	}
	annotation := fields{"time": e.Timestamp.UnixMilli(), "text": html.EscapeString(e.subject()), "tags": tags}
	return []request{post(p.address, annotation).basic(p.username, p.password).bearer(p.token)}, nil
}

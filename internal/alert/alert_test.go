package alert

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	notificationv1 "github.com/fluxcd/notification-controller/api/v1"
	"github.com/fluxcd/notification-controller/api/v1beta3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/refusal"
)

const hash = "0123456789012345678901234567890123456789"

func failure(message string) Event {
	return Event{
		InvolvedObject: corev1.ObjectReference{Kind: "Kustomization", Namespace: "shop", Name: "apps", UID: "uid"}, Severity: Error, Reason: "BuildFailed",
		Message: message, Metadata: map[string]string{Revision: "main@sha1:" + hash}, ReportingController: "kustomize-controller",
		Timestamp: metav1.NewTime(time.Unix(1000, 0)), Labels: map[string]string{"team": "a"},
	}
}

func word(t *testing.T, kind, address string, e Event) []request {
	t.Helper()
	parsed, _ := url.Parse(address)
	requests, err := services[kind].requests(provider{kind: kind, address: parsed, channel: "!room:7", token: "me:key", statusID: "id"}, e)
	if err != nil {
		t.Fatalf("%s: %v", kind, err)
	}
	return requests
}

// Each service gets its own address, login and shape, and text that would be markup or a mention only where it is neither.
func TestEveryService(t *testing.T) {
	const hostile = "<!here> @all ```*x*"
	tests := map[string]struct{ address, call, header, body string }{
		"generic":      {"https://h/a", "POST https://h/a", "Gotk-Component: kustomize-controller", `"severity":"error","timestamp":"1970-01-01T00:16:40Z","message":"<!here> @all`},
		"generic-hmac": {"https://h/a", "POST https://h/a", "X-Signature: sha256=", `"involvedObject":{"kind":"Kustomization","namespace":"shop","name":"apps"`},
		"slack":        {"https://h/a", "POST https://h/a", "Authorization: Bearer me:key", `"text":"` + hostile + `","type":"plain_text"`},
		"msteams":      {"https://h/a", "POST https://h/a", "", `"text":"` + hostile + `","type":"TextRun"`},
		"discord":      {"https://h/a/slack?thread_id=1", "POST https://h/a?thread_id=1&wait=true", "", `{"allowed_mentions":{"parse":[]},"content":"` + "```" + `\n✗ kustomization/apps.shop\n<!here> @all '''*x*`},
		"googlechat":   {"https://h/a?key=1", "POST https://h/a?key=1", "", `"textParagraph":{"text":"&lt;!here&gt; @all`},
		"telegram":     {"https://h", "POST https://h/botme:key/sendMessage", "", `{"chat_id":"!room","entities":[{"length":106,"offset":0,"type":"pre"}],"link_preview_options":{"is_disabled":true},"message_thread_id":7,`},
		"matrix":       {"https://h/", "PUT https://h/_matrix/client/v3/rooms/%21room:7/send/m.room.message/", "Authorization: Bearer me:key", `"m.mentions":{},"msgtype":"m.text"`},
		"pagerduty":    {"https://h/any", "POST https://h/v2/enqueue", "", `{"dedup_key":"uid","event_action":"trigger","payload":{"component":"apps"`},
		"opsgenie":     {"https://h/v2/alerts", "POST https://h/v2/alerts", "Authorization: GenieKey me:key", `{"description":"&lt;!here&gt; @all`},
		"alertmanager": {"https://h/api/v2/alerts", "POST https://h/api/v2/alerts", "Authorization: Bearer me:key", `"alertname":"FluxKustomizationBuildfailed"`},
		"grafana":      {"https://h/api/annotations", "POST https://h/api/annotations", "Authorization: Bearer me:key", `"revision: main@sha1|` + hash + `"],"text":"kustomization/apps.shop","time":1000000}`},
		"github":       {"ssh://git@github.com/o/r.git", "POST https://api.github.com/repos/o/r/statuses/" + hash, "Authorization: Bearer me:key", `{"context":"id","description":"build failed","state":"failure"}`},
		"gitlab":       {"https://h/group/sub/r", "POST https://h/api/v4/projects/group%2Fsub%2Fr/statuses/" + hash, "Private-Token: me:key", `"name":"id","state":"failed"`},
		"gitea":        {"https://h/o/r", "POST https://h/api/v1/repos/o/r/statuses/" + hash, "Authorization: token me:key", `"state":"failure"`},
		"bitbucket":    {"https://bitbucket.org/o/r", "POST https://api.bitbucket.org/2.0/repositories/o/r/commit/" + hash + "/statuses/build", "Authorization: Basic bWU6a2V5", `"state":"FAILED"`},
	}
	for kind := range services {
		test := tests[kind]
		r := word(t, kind, test.address, failure(hostile))[0]
		var header strings.Builder
		_ = r.header.Write(&header)
		body := strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(string(r.body))
		if call := r.method + " " + r.url.String(); test.call == "" || !strings.HasPrefix(call, test.call) || !strings.Contains(header.String(), test.header) || !strings.Contains(body, test.body) {
			t.Errorf("%s sends\n%s\n%s%s", kind, call, &header, body)
		}
		if refused := refusal.Provider(v1beta3.ProviderSpec{Type: kind}); refused != nil {
			t.Errorf("%s is served, and yet %s", kind, refused)
		}
	}
	if len(services) != len(refusal.Providers) {
		t.Errorf("%d types are served, and %d not refused", len(services), len(refusal.Providers))
	}
}

func TestNoMessageIsTooLargeForItsService(t *testing.T) {
	// The most that each takes in all, and in one text.
	limits := map[string][2]int{
		"slack": {40000, 3000}, "msteams": {28000, 28000}, "discord": {1 << 20, 2000}, "googlechat": {32000, 32000},
		"telegram": {1 << 20, 4096}, "matrix": {60000, 60000}, "opsgenie": {1 << 20, 15000},
	}
	for _, filler := range []string{"x", "<", "&", `"`, "\n", "\x01", "€"} {
		e := failure(strings.Repeat(filler, 20000))
		e.InvolvedObject.Name = strings.Repeat("n", 253)
		for i := range 100 {
			e.Metadata[fmt.Sprint("key", i)] = strings.Repeat(filler, 1000)
		}
		for kind, limit := range limits {
			body, longest := word(t, kind, "https://h", e)[0].body, 0
			for decoder := json.NewDecoder(bytes.NewReader(body)); ; {
				token, err := decoder.Token()
				if text, _ := token.(string); err == nil {
					longest = max(longest, utf8.RuneCountInString(text))
					continue
				}
				break
			}
			if len(body) > limit[0] || longest > limit[1] {
				t.Errorf("%s with %q: %d bytes, and a text of %d characters", kind, filler, len(body), longest)
			}
		}
	}
}

func TestOnlyARecoveryResolvesAnIncident(t *testing.T) {
	e := failure("restored")
	e.Severity = Info
	for well, want := range map[bool]string{false: "/v2/change/enqueue", true: "/v2/enqueue /v2/change/enqueue"} {
		var paths []string
		e.Well = well
		for _, r := range word(t, "pagerduty", "https://h", e) {
			paths = append(paths, r.url.Path)
		}
		if got := strings.Join(paths, " "); got != want {
			t.Errorf("with Well %t it calls %s", well, got)
		}
	}
}

func TestFilters(t *testing.T) {
	type from = notificationv1.CrossNamespaceObjectReference
	all := []from{{Kind: "Kustomization", Name: "*"}}
	for i, test := range []struct {
		spec     v1beta3.AlertSpec
		severity string
		want     bool
	}{
		{v1beta3.AlertSpec{EventSources: all}, Info, true},
		{v1beta3.AlertSpec{EventSources: all}, "trace", false},
		{v1beta3.AlertSpec{EventSources: all, Suspend: true}, Error, false},
		{v1beta3.AlertSpec{EventSources: all, EventSeverity: Error}, Info, false},
		{v1beta3.AlertSpec{EventSources: all, EventSeverity: Error}, Error, true},
		{v1beta3.AlertSpec{EventSources: all, InclusionList: []string{"^no", "YAML"}}, Error, true},
		{v1beta3.AlertSpec{EventSources: all, InclusionList: []string{"^no"}}, Error, false},
		{v1beta3.AlertSpec{EventSources: all, InclusionList: []string{"YAML"}, ExclusionList: []string{"^bad"}}, Error, false},
		{v1beta3.AlertSpec{EventSources: []from{{Kind: "Kustomization", Name: "other"}, {Kind: "HelmRelease", Name: "*"}}}, Error, false},
		{v1beta3.AlertSpec{EventSources: []from{{Kind: "Kustomization", Name: "apps", Namespace: "other"}}}, Error, false},
		{v1beta3.AlertSpec{EventSources: []from{{Kind: "Kustomization", Name: "*", MatchLabels: map[string]string{"team": "a"}}}}, Error, true},
		{v1beta3.AlertSpec{EventSources: []from{{Kind: "Kustomization", Name: "*", MatchLabels: map[string]string{"team": "b"}}}}, Error, false},
	} {
		e := failure("bad YAML")
		e.Severity = test.severity
		if got, err := wants(&v1beta3.Alert{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}, Spec: test.spec}, e); got != test.want || err != nil {
			t.Errorf("case %d gives %t and %v", i, got, err)
		}
	}
}

func TestRepeatsAreFolded(t *testing.T) {
	var f folder
	broken, healed, well := failure("broken"), Event{Severity: Info, Message: "healed"}, Event{Severity: Info, Message: "recovered", Well: true}
	for i, step := range []struct {
		event  Event
		minute time.Duration
		fresh  bool
	}{{broken, 0, true}, {broken, 1, false}, {healed, 1, true}, {healed, 2, false}, {broken, 2, false}, {well, 2, true}, {broken, 3, true}, {broken, 7, false}, {broken, 9, true}} {
		if got := f.fresh("a", step.event, time.Unix(0, 0).Add(step.minute*time.Minute)); got != step.fresh {
			t.Errorf("step %d is fresh: %t", i, got)
		}
	}
}

func TestRetries(t *testing.T) {
	now := time.Unix(1000, 0)
	for i, test := range []struct {
		answer
		attempt int
		want    time.Duration
	}{
		{answer{}, 0, time.Second},
		{answer{status: 503}, 2, 16 * time.Second},
		{answer{status: 503}, 3, -1},
		{answer{status: 400}, 0, -1},
		{answer{status: 403}, 0, -1},
		{answer{status: 429, header: http.Header{"Retry-After": {"2.5"}}}, 0, 2500 * time.Millisecond},
		{answer{status: 429, header: http.Header{"Retry-After": {"86400"}}}, 0, -1},
		{answer{status: 429, header: http.Header{"Retry-After": {now.Add(9 * time.Second).UTC().Format(http.TimeFormat)}}}, 0, 9 * time.Second},
		{answer{status: 429, body: []byte(`{"parameters":{"retry_after":7}}`)}, 0, 7 * time.Second},
		{answer{status: 429, body: []byte(`{"retry_after_ms":300}`)}, 0, 300 * time.Millisecond},
		{answer{status: 403, header: http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {"1030"}}}, 0, 31 * time.Second},
	} {
		if wait, again := test.retryAfter(test.attempt, now); again != (test.want > 0) || again && wait != test.want {
			t.Errorf("case %d waits %s, and tries again: %t", i, wait, again)
		}
	}
}

func TestAFailureInsideASuccessIsNoticed(t *testing.T) {
	for kind, test := range map[string]struct{ body, want string }{
		"slack":   {`{"ok":false,"error":"channel_not_found"}`, "answers channel_not_found"},
		"msteams": {"Microsoft Teams endpoint returned HTTP error 429 with ContextId", "answers 429"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, test.body) }))
		defer server.Close()
		if _, err := word(t, kind, server.URL+"/secret-path", failure("x"))[0].try(t.Context(), server.Client()); err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "secret-path") {
			t.Errorf("%s gives the error %v", kind, err)
		}
	}
}

func TestOnlyASuccessMakesACommitGreen(t *testing.T) {
	for reason, want := range map[string]bool{"UpgradeSucceeded": true, "UpgradeFailed": false, "RollbackSucceeded": false, "DriftCorrected": false, "AwaitingApproval": false} {
		e := Event{Severity: Info, Reason: reason, Metadata: map[string]string{"commit": strings.Repeat("a", 40)}}
		if got := services["github"].takes(e); got != want {
			t.Errorf("%s gives a status: %t", reason, got)
		}
	}
}

func TestFieldsKeepToTheirLimits(t *testing.T) {
	address, _ := url.Parse("https://h/o/r")
	for _, filler := range []string{"x", "&", "€"} {
		long := strings.Repeat(filler, 1<<20)
		e := failure(long)
		e.InvolvedObject.Name, e.Reason = strings.Repeat("n", 253), strings.Repeat("VeryLong", 200)
		for i := range 30 {
			e.Metadata[fmt.Sprint("key", i)] = long[:999]
		}
		// The field "" is the whole body, in bytes. The others are in characters, and a map counts by its keys and values.
		for kind, limits := range map[string]map[string]int{
			"github":    {"description": 140, "context": 255},
			"opsgenie":  {"message": 130, "description": 15000, "details": 8000},
			"telegram":  {"text": 4096},
			"pagerduty": {"": 512000},
		} {
			requests, err := services[kind].requests(provider{address: address, channel: "7", token: "key", statusID: long}, e)
			var payload fields
			if err != nil || json.Unmarshal(requests[0].body, &payload) != nil {
				t.Fatalf("%s gives no JSON: %v", kind, err)
			}
			for field, most := range limits {
				text, _ := payload[field].(string)
				pairs, _ := payload[field].(fields)
				for key, value := range pairs {
					text += key + value.(string)
				}
				size := utf8.RuneCountInString(text)
				if field == "" {
					size = len(requests[0].body)
				}
				if size == 0 || size > most {
					t.Errorf("%s with %q: %q has the size %d", kind, filler, field, size)
				}
			}
		}
	}
}

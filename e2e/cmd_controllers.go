package e2e

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// These commands play the other controllers of a cluster.

// webhook serves a real mutating webhook for the ConfigMaps of $NS, and returns
// once the API server calls it. With "stamp" it sets the annotation "stamp" to
// the time and data.owner to "webhook". With "deny" it refuses the ConfigMaps
// that have data, except in a dry run. With "off" it is removed.
func (s *script) webhook(args []string) error {
	if len(args) != 1 || args[0] != "stamp" && args[0] != "deny" && args[0] != "off" {
		return errUsage
	}
	hooks := s.sandbox.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	remove := func() error { return hooks.Delete(s.ctx, s.namespace, metav1.DeleteOptions{}) }
	if err := remove(); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if args[0] != "off" {
		server := httptest.NewTLSServer(admit(args[0]))
		s.Defer(func() { _ = remove(); server.Close() }) // Reset removes what stays.
		if _, err := hooks.Create(s.ctx, s.webhookConfiguration(server), metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return Eventually(func() error {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "webhook-probe"}}
		answer, err := s.sandbox.Client.CoreV1().ConfigMaps(s.namespace).Create(s.ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && (answer.Labels["webhook"] != "") == (args[0] == "off") {
			err = errors.New("the API server has not noticed the change of webhooks")
		}
		return err
	})
}

func (s *script) webhookConfiguration(server *httptest.Server) *registration.MutatingWebhookConfiguration {
	return &registration.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}, Webhooks: []registration.MutatingWebhook{{
		Name: "scenario.example.test", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registration.SideEffectClassNone),
		ClientConfig: registration.WebhookClientConfig{
			URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.namespace}},
		MatchConditions:   []registration.MatchCondition{{Name: "no-journal", Expression: "!request.name.startsWith('holdfast.')"}},
		Rules: []registration.RuleWithOperations{{
			Operations: []registration.OperationType{registration.Create, registration.Update},
			Rule:       registration.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
		}},
	}}}
}

func admit(mode string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var subject corev1.ConfigMap
		if json.NewDecoder(r.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &subject) != nil {
			http.Error(w, "not a review of a ConfigMap", http.StatusBadRequest)
			return
		}
		response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		switch {
		case subject.Data == nil:
			response.Patch = []byte(`[{"op":"add","path":"/metadata/labels","value":{"webhook":"seen"}}]`)
		case mode == "stamp":
			metav1.SetMetaDataAnnotation(&subject.ObjectMeta, "stamp", time.Now().Format(time.RFC3339Nano))
			annotations, _ := json.Marshal(subject.Annotations) // strings always encode
			response.Patch = fmt.Appendf(nil, `[{"op":"add","path":"/metadata/annotations","value":%s},{"op":"add","path":"/data/owner","value":"webhook"}]`, annotations)
		case !*review.Request.DryRun:
			response.Allowed, response.Result = false, &metav1.Status{Message: "the webhook is having a bad day"}
		}
		if response.Patch != nil {
			response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		}
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}) // the server reports it
	}
}

// rival merges a patch into an object as fast as it can, under the field
// manager "rival". A # in the patch counts up. With -for it works in the
// background, until "rival wait".
func (s *script) rival(args []string) error {
	if len(args) == 1 && args[0] == "wait" && s.rivalry != nil {
		return <-s.rivalry
	}
	flags := newFlags()
	times, period, status := flags.Int("times", 0, ""), flags.Duration("for", 0, ""), flags.Bool("status", false, "")
	if flags.Parse(args) != nil {
		return errUsage
	}
	ref, rest, err := s.cutRef(flags.Args())
	if err != nil || len(rest) != 1 {
		return errUsage
	}
	objects, err := s.sandbox.objects(ref)
	if err != nil {
		return err
	}
	var subresource []string
	if *status {
		subresource = []string{"status"}
	}
	run := func() (err error) {
		for i, end := 0, time.Now().Add(*period); err == nil && (i < *times || time.Now().Before(end)); i++ {
			patch := strings.ReplaceAll(rest[0], "#", strconv.Itoa(i))
			_, err = objects.Patch(s.ctx, ref.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "rival"}, subresource...)
		}
		return err
	}
	if *period == 0 {
		return run()
	}
	s.rivalry = make(chan error, 1)
	go func() { s.rivalry <- run() }()
	return nil
}

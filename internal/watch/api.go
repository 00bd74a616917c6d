package watch

import (
	"context"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"holdfast/internal/object"
)

// API is the connection to one cluster.
type API struct {
	Config  *rest.Config
	Dynamic dynamic.Interface
	Core    corev1.CoreV1Interface

	metadata metadata.Interface
	reviews  authorization.SelfSubjectAccessReviewInterface
	catalog
}

// Connect prepares the clients. It sends no request.
func Connect(config *rest.Config) (*API, error) {
	config = rest.CopyConfig(config)
	// The server's own fairness queues replace a client-side limit.
	config.QPS, config.WarningHandler, config.UserAgent = -1, rest.NoWarnings{}, "holdfast"
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return impersonator{next} })
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	api := &API{Config: config}
	if api.Dynamic, err = dynamic.NewForConfigAndClient(config, client); err != nil {
		return nil, err
	}
	if api.Core, err = corev1.NewForConfigAndClient(config, client); err != nil {
		return nil, err
	}
	if api.metadata, err = metadata.NewForConfigAndClient(config, client); err != nil {
		return nil, err
	}
	authorizer, err := authorization.NewForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}
	api.reviews = authorizer.SelfSubjectAccessReviews()
	api.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, client)
	api.changed = make(chan struct{})
	return api, err
}

// Ping asks the server something that every user may.
func (a *API) Ping(ctx context.Context) error {
	return a.discovery.RESTClient().Get().AbsPath("/api").MaxRetries(0).Do(ctx).Error()
}

// Resource returns the client for an object, in the given version if the server has it.
func (a *API) Resource(id object.ID, version string) (dynamic.ResourceInterface, error) {
	kind, err := a.Kind(id.GroupKind(), version)
	if err != nil {
		return nil, err
	}
	return a.Dynamic.Resource(kind.Resource).Namespace(id.Namespace), nil
}

// Get reads a live object. It returns nil if the object, or its whole kind, does not exist.
func (a *API) Get(ctx context.Context, id object.ID, version string) (*object.Object, error) {
	resource, err := a.Resource(id, version)
	var live *object.Object
	if err == nil {
		live, err = resource.Get(ctx, id.Name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) || isNotServed(err) {
		return nil, nil
	}
	return live, err
}

type userKey struct{}

// As returns a context whose requests act as user. The empty user is Holdfast itself.
func As(ctx context.Context, user string) context.Context {
	return context.WithValue(ctx, userKey{}, user)
}

type impersonator struct{ next http.RoundTripper }

func (i impersonator) RoundTrip(request *http.Request) (*http.Response, error) {
	if user, _ := request.Context().Value(userKey{}).(string); user != "" {
		request = request.Clone(request.Context())
		request.Header.Set(transport.ImpersonateUserHeader, user)
	}
	return i.next.RoundTrip(request)
}

func (i impersonator) WrappedRoundTripper() http.RoundTripper { return i.next }

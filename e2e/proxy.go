package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Intercept puts a proxy between a reconciler and the API server. Around gets
// each request, and the handler that passes it on.
func (r *Reconciler) Intercept(t testing.TB, around func(w http.ResponseWriter, request *http.Request, server http.Handler)) {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", r.kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	target, err := url.Parse(config.Host)
	if err != nil {
		t.Fatal(err)
	}
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval, forward.ErrorLog = -1, silent
	if forward.Transport, err = rest.TransportFor(config); err != nil {
		t.Fatal(err)
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { around(w, request, forward) }))
	t.Cleanup(func() {
		if r.running != nil {
			if err := r.Stop(); err != nil {
				t.Error(err)
			}
		}
		proxy.Close()
	})
	r.kubeconfig = filepath.Join(r.dir, "proxied")
	if err := clientcmd.WriteToFile(api.Config{
		Clusters: map[string]*api.Cluster{"proxy": {Server: proxy.URL}}, Contexts: map[string]*api.Context{"proxy": {Cluster: "proxy"}}, CurrentContext: "proxy",
	}, r.kubeconfig); err != nil {
		t.Fatal(err)
	}
}

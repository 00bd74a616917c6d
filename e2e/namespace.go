package e2e

import (
	"context"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
)

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// Namespace makes a namespace named after the test, ready for pods. When the
// test ends it is deleted, without waiting.
func (s *Sandbox) Namespace(t testing.TB) string {
	t.Helper()
	name := t.Name()[strings.LastIndex(t.Name(), "/")+1:]
	name = notInNames.ReplaceAllString(strings.ToLower(name), "-")
	// Short, since release and label names get built from it.
	name = strings.Trim(name[:min(len(name), 20)], "-")

	core := s.Client.CoreV1()
	created, err := core.Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: name + "-"}}, metav1.CreateOptions{})
	if err != nil {
		t.Fatalf("create a namespace: %v", err)
	}
	t.Cleanup(func() { s.discard(context.Background(), created.Name) })

	if err := Eventually(func() error {
		_, err := core.ServiceAccounts(created.Name).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	}); err != nil {
		t.Fatalf("wait for the default ServiceAccount: %v", err)
	}
	return created.Name
}

// WriteKubeconfig writes the admin's kubeconfig with another default namespace.
func (s *Sandbox) WriteKubeconfig(path, namespace string) error {
	config, err := clientcmd.LoadFromFile(s.Kubeconfig)
	if err != nil {
		return err
	}
	config.Contexts[config.CurrentContext].Namespace = namespace
	return clientcmd.WriteToFile(*config, path)
}

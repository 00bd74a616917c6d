package e2e

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// release runs the packing tool on bin/holdfast, and returns its folder. Cross-compiling is left to make.
func (f *fixture) release(args ...string) string {
	dir := f.t.TempDir()
	f.must(os.Mkdir(filepath.Join(dir, "linux-amd64"), 0o777))
	f.must(os.Symlink(filepath.Join(binDir, "holdfast"), filepath.Join(dir, "linux-amd64", "holdfast")))
	cmd := exec.Command("go", "run", "./tools/release")
	for _, arg := range args {
		cmd.Args = append(cmd.Args, strings.ReplaceAll(arg, "$DIR", dir))
	}
	cmd.Dir = ".."
	if out, err := cmd.CombinedOutput(); err != nil {
		f.t.Fatalf("%v: %s", err, out)
	}
	return dir
}

func (f *fixture) untar(archive io.Reader) string {
	dir := f.t.TempDir()
	cmd := exec.Command("tar", "-x", "-f", "-", "-C", dir)
	cmd.Stdin = archive
	f.must(cmd.Run())
	return dir
}

// unpack returns the root folder and the configuration of an image.
func (f *fixture) unpack(image v1.Image) (string, v1.Config) {
	config, err := image.ConfigFile()
	f.must(err)
	files := mutate.Extract(image)
	defer files.Close()
	return f.untar(files), config.Config
}

// actAs has the reconciler use a token of a ServiceAccount.
func (f *fixture) actAs(account string) {
	token, err := f.Client.CoreV1().ServiceAccounts(systemNamespace).CreateToken(f.t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	f.must(err)
	config, err := clientcmd.LoadFromFile(f.Kubeconfig)
	f.must(err)
	config.AuthInfos = map[string]*api.AuthInfo{config.Contexts[config.CurrentContext].AuthInfo: {Token: token.Status.Token}}
	f.reconciler.kubeconfig = filepath.Join(f.t.TempDir(), "kubeconfig")
	f.must(clientcmd.WriteToFile(*config, f.reconciler.kubeconfig))
}

// The image, unpacked and run as the installed Deployment says, does the main job under that Deployment's account.
func TestImage(t *testing.T) {
	f := newFixture(t)
	tag, err := name.NewTag(NewHost(t, t.TempDir()).Addr + "/holdfast:1")
	f.must(err)
	f.release("image", "-push="+tag.String(), "$DIR", "amd64")
	image, err := remote.Image(tag)
	f.must(err)
	root, config := f.unpack(image)
	if config.User != "65532:65532" || !exists(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt")) {
		t.Errorf("the image has no authorities, or the user %q", config.User)
	}

	f.write("all.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: $NS}}")
	f.commit()
	f.namespace, f.reconciler.program = systemNamespace, filepath.Join(root, config.Entrypoint[0])
	f.run("holdfast", "install", "--image", tag.String(), "--url", f.repo.URL)
	deployment, err := f.Client.AppsV1().Deployments(systemNamespace).Get(t.Context(), "holdfast-controller", metav1.GetOptions{})
	f.must(err)
	pod := deployment.Spec.Template.Spec
	f.actAs(pod.ServiceAccountName)
	args := strings.NewReplacer("$(POD_NAMESPACE)", systemNamespace, "$(POD_IP)", "192.0.2.7", "/tmp", filepath.Join(root, "tmp")).Replace(strings.Join(pod.Containers[0].Args[1:], " "))
	f.must(f.reconciler.Start(append(strings.Fields(args), "--artifact-listen=127.0.0.1:0", "--webhook-listen=127.0.0.1:0")...))
	f.sync()
	f.await("ks", systemNamespace, ".status.inventory.entries[0].id", "~_settings__ConfigMap")
	f.await("endpointslice", "holdfast-leader", ".endpoints[0].addresses[0]", "192.0.2.7")
	f.await("gitrepository", systemNamespace, ".status.artifact.url", "~^http://holdfast.flux-system.svc/")

	t.Run("flux check and logs", func(t *testing.T) { f.fluxSeesTheInstallation(t) })
	t.Run("as a file", func(t *testing.T) {
		archive, err := os.Open(filepath.Join(f.release("image", "$DIR", "amd64"), "holdfast-image.tar"))
		f.must(err)
		defer archive.Close()
		digest, err := image.Digest()
		f.must(err)
		if dir := f.untar(archive); !exists(filepath.Join(dir, "oci-layout")) || !exists(filepath.Join(dir, "blobs", digest.Algorithm, digest.Hex)) {
			t.Error("the file is no OCI layout of the image that was pushed")
		}
	})
	f.must(f.reconciler.Stop())
	f.run("holdfast", "uninstall", "--yes")
}

func (f *fixture) fluxSeesTheInstallation(t *testing.T) {
	if fluxBinary == "" {
		t.Skip("needs FLUX_BIN")
	}
	// No kubelet runs, so a proxy answers for the pod's log.
	front := &Reconciler{kubeconfig: f.Kubeconfig, dir: t.TempDir()}
	front.Intercept(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.Contains(r.URL.Path, "/pods/holdfast-") && strings.HasSuffix(r.URL.Path, "/log") {
			http.ServeFile(w, r, f.reconciler.LogFile)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	for command, want := range map[string]string{"check": "all checks passed", "logs": "Kustomization/flux-system.flux-system - applied"} {
		if out, err := exec.Command(fluxBinary, command, "--kubeconfig", front.kubeconfig).CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("flux %s: %v\n%s", command, err, out)
		}
	}
}

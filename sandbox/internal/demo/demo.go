// Package demo shows Holdfast at work: it deploys a repository to a sandbox,
// damages the result with kubectl, and times each repair. Start at [Run].
package demo

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"holdfast/sandbox/internal/cluster"
)

// Where the example repository puts things.
const (
	rootPath  = "./clusters/demo"
	namespace = "demo"
	release   = "web"
)

// Options say what the demo works with.
type Options struct {
	Bin        string // holds holdfast, controlplane, kubectl and helm
	Repository string // is copied into the Git repository, and never changed
	Out        io.Writer
}

type demo struct {
	Options
	dir     string
	cluster *cluster.Cluster
	client  dynamic.Interface
	page    string // its address
}

// Run gives the demo, then keeps the cluster up until ctx ends. It leaves no
// process behind, and keeps its files only if it fails.
func Run(ctx context.Context, opts Options) error {
	dir, err := os.MkdirTemp("", "holdfast-demo-")
	if err != nil {
		return err
	}
	d := &demo{Options: opts, dir: dir}
	if err := d.run(ctx); ctx.Err() == nil {
		return fmt.Errorf("%w\nThe logs are in %s", err, dir)
	}
	d.say("\nStopped.")
	return os.RemoveAll(dir)
}

func (d *demo) run(ctx context.Context) error {
	d.say("Starting etcd, kube-apiserver and kube-controller-manager. Pods are simulated: no container runs.")
	c, ctx, err := cluster.Start(ctx, cluster.Options{Dir: d.dir, Bin: d.Bin})
	if err != nil {
		return err
	}
	defer c.Stop()
	d.cluster = c

	for _, step := range []func(context.Context) error{d.connect, d.publish, d.deploy, d.damage, d.showHistory, d.servePage} {
		if err := step(ctx); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
	}
	d.invite()
	<-ctx.Done()
	return context.Cause(ctx)
}

func (d *demo) connect(context.Context) error {
	config, err := clientcmd.BuildConfigFromFlags("", d.cluster.Kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	d.client, err = dynamic.NewForConfig(config)
	return err
}

func (d *demo) url() string      { return d.cluster.GitURL + "/demo" }
func (d *demo) checkout() string { return filepath.Join(d.dir, "checkout") }

// publish pushes a copy of the examples to the sandbox's Git server.
func (d *demo) publish(ctx context.Context) error {
	d.say("Serving %s as the Git repository %s", d.Repository, d.url())
	if err := os.CopyFS(d.checkout(), os.DirFS(d.Repository)); err != nil {
		return fmt.Errorf("copy %s: %w; pass the examples folder as --repository", d.Repository, err)
	}
	for _, args := range [][]string{
		{"init", "--bare", "--initial-branch=main", filepath.Join(d.cluster.GitDir, "demo")},
		{"init", "--initial-branch=main"},
		{"config", "user.name", "Holdfast demo"},
		{"config", "user.email", "demo@example.test"},
		{"remote", "add", "origin", d.url()},
		{"add", "--all"},
		{"commit", "--message=Deploy the examples"},
		{"push", "--set-upstream", "origin", "main"},
	} {
		git := exec.CommandContext(ctx, "git", args...)
		git.Dir = d.checkout()
		// The user's own hooks and signing keys have no part in this commit.
		git.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
		if out, err := git.CombinedOutput(); err != nil {
			return fmt.Errorf("git %s: %w\n%s", args[0], err, out)
		}
	}
	return nil
}

// deploy starts the reconciler and waits until the repository is live.
func (d *demo) deploy(ctx context.Context) error {
	args := []string{"run", "--url", d.url(), "--branch", "main", "--path", rootPath}
	d.say("\n$ holdfast %s &", strings.Join(args, " "))
	args = append(args, "--kubeconfig", d.cluster.HoldfastKubeconfig,
		"--cache-dir", filepath.Join(d.dir, "cache"), "--listen", "127.0.0.1:0")
	if err := d.cluster.Run("holdfast", 10*time.Second, "holdfast", args...); err != nil {
		return err
	}
	if err := d.awaitRoot(ctx); err != nil {
		return fmt.Errorf("wait for Holdfast to take up the root Kustomization: %w", err)
	}
	return d.show(ctx, "holdfast", "sync")
}

// awaitRoot waits for the first sign of a running reconciler, which sync needs.
func (d *demo) awaitRoot(ctx context.Context) error {
	kustomizations := schema.GroupVersionResource{Group: "kustomize.toolkit.fluxcd.io", Version: "v1", Resource: "kustomizations"}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		root, err := d.client.Resource(kustomizations).Namespace("flux-system").Get(ctx, "flux-system", metav1.GetOptions{})
		return err == nil && field(root, "status", "conditions") != nil, nil
	})
}

func (d *demo) showHistory(ctx context.Context) error {
	d.say("\nHelm noticed none of this: no new revision, and no hook ran again.")
	return d.show(ctx, "helm", "-n", namespace, "history", release)
}

func (d *demo) servePage(ctx context.Context) error {
	if err := d.cluster.Run("ui", time.Second, "holdfast", "ui", "--kubeconfig", d.cluster.Kubeconfig); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		log, err := os.ReadFile(filepath.Join(d.dir, "ui.log"))
		d.page = regexp.MustCompile(`http://\S+`).FindString(string(log))
		return d.page != "", err
	})
}

func (d *demo) invite() {
	d.say(`
The cluster stays up until you press Ctrl-C. In another terminal:

  export KUBECONFIG=%q PATH="%s:$PATH"
  holdfast status
  kubectl -n demo delete ingress web && kubectl -n demo get ingress

To push a commit:

  cd %q
  ${EDITOR:-vi} apps/web/release.yaml
  git commit -am 'Change web' && git push && holdfast sync

Holdfast's log is %s
The web page is at %s`, d.cluster.Kubeconfig, d.Bin, d.checkout(), filepath.Join(d.dir, "holdfast.log"), d.page)
}

// show prints a command as a person would type it, and runs it.
func (d *demo) show(ctx context.Context, program string, args ...string) error {
	line := program + " " + strings.Join(args, " ")
	d.say("$ %s", line)
	cmd := exec.CommandContext(ctx, filepath.Join(d.Bin, program), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+d.cluster.Kubeconfig, "KUBECACHEDIR="+filepath.Join(d.dir, "kubectl-cache"))
	cmd.Stdout, cmd.Stderr = d.Out, d.Out
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", line, err)
	}
	return nil
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.Out, format+"\n", args...) }

// Package cluster runs a throwaway Kubernetes cluster and a Git server on loopback.
//
// etcd, the API server and the controller manager are the real programs. No
// container runs: package simulator plays the node. Start at [Start].
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"holdfast/sandbox/internal/gitserver"
	"holdfast/sandbox/internal/process"
	"holdfast/sandbox/internal/simulator"
)

// Options say where and how a cluster runs.
type Options struct {
	Dir         string // holds all state and logs; an earlier cluster's objects are discarded
	Bin         string // the folder that holds the controlplane binary
	NoWorkloads bool   // leave off the controllers that make pods
}

// Access tells clients how to reach a cluster.
type Access struct {
	Server             string `json:"server"`
	Kubeconfig         string `json:"kubeconfig"`
	HoldfastKubeconfig string `json:"holdfastKubeconfig"`
	AuditLog           string `json:"auditLog"`
	GitURL             string `json:"gitURL"`
	GitDir             string `json:"gitDir"`
}

// A Cluster is a running sandbox.
type Cluster struct {
	Access

	opts     Options
	fail     context.CancelCauseFunc
	cleanups []func()
	// dismiss ends each program without ending the cluster.
	dismiss        map[string]func()
	startAPIServer func() error
}

// Start returns once the cluster is ready for use. The returned context ends
// with ctx, or when a part of the cluster dies; its cause then says which.
// The caller must call Stop in either case.
func Start(ctx context.Context, opts Options) (*Cluster, context.Context, error) {
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, nil, err
	}
	opts.Dir = dir
	ctx, fail := context.WithCancelCause(ctx)
	c := &Cluster{opts: opts, fail: fail, dismiss: map[string]func(){}}
	c.Kubeconfig = c.path("kubeconfig")
	c.HoldfastKubeconfig = c.path("holdfast.kubeconfig")
	c.AuditLog = c.path("audit.log")
	c.GitDir = c.path("git")

	for _, step := range []func(context.Context) error{c.claimDir, c.serveGit, c.startControlPlane, c.simulateNode} {
		if err := step(ctx); err != nil {
			c.Stop()
			return nil, nil, err
		}
	}
	return c, ctx, nil
}

// Run starts a program that becomes part of the cluster: it logs to NAME.log,
// its death ends the cluster's context, and Stop gives it grace to end.
func (c *Cluster) Run(name string, grace time.Duration, program string, args ...string) error {
	p, err := process.Start(name, c.path(name+".log"), filepath.Join(c.opts.Bin, program), args...)
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%w; build it with `make sandbox build`", err)
	}
	if err != nil {
		return err
	}
	c.onStop(func() { p.Stop(grace) })
	var dismissed atomic.Bool
	c.dismiss[name] = func() {
		dismissed.Store(true)
		p.Stop(0)
	}
	go func() {
		if <-p.Done(); !dismissed.Load() {
			c.fail(p.Err())
		}
	}()
	return nil
}

// RestartAPIServer kills the API server, and starts another on the same data.
func (c *Cluster) RestartAPIServer() error {
	c.dismiss["kube-apiserver"]()
	return c.startAPIServer()
}

// Stop ends everything that was started, newest first, and waits for it.
func (c *Cluster) Stop() {
	c.fail(nil)
	for _, cleanup := range slices.Backward(c.cleanups) {
		cleanup()
	}
}

func newClient(kubeconfig, agent string) (*kubernetes.Clientset, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.UserAgent = -1, agent
	return kubernetes.NewForConfig(config)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.opts.Dir, name) }

func (c *Cluster) onStop(cleanup func()) { c.cleanups = append(c.cleanups, cleanup) }

// claimDir locks the folder against a second sandbox, and clears the last one's data.
func (c *Cluster) claimDir(context.Context) error {
	if err := os.MkdirAll(c.GitDir, 0o700); err != nil {
		return err
	}
	lock, err := os.Create(c.path("lock"))
	if err != nil {
		return err
	}
	c.onStop(func() { lock.Close() })
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another sandbox is running in %s (%w); stop it, or choose another folder", c.opts.Dir, err)
	}
	return errors.Join(os.RemoveAll(c.path(etcdData)), os.RemoveAll(c.AuditLog))
}

func (c *Cluster) serveGit(context.Context) error {
	handler, err := gitserver.New(c.GitDir)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("serve Git: %w", err)
	}
	c.GitURL = "http://" + listener.Addr().String()
	server := &http.Server{Handler: handler}
	c.onStop(func() { server.Close() })
	go func() { c.fail(fmt.Errorf("serve Git: %w", server.Serve(listener))) }()
	return nil
}

func (c *Cluster) simulateNode(ctx context.Context) error {
	client, err := newClient(c.path(systemKubeconfig), "kubelet")
	if err != nil {
		return err
	}
	return simulator.Start(ctx, client)
}

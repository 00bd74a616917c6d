package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// fluxControllers is a folder with the binaries of Flux's three controllers. Tests that need them skip where it is not named.
var fluxControllers = os.Getenv("FLUX_CONTROLLERS")

var rerecord = flag.Bool("record", false, "rewrite the recorded state of a cluster from what the real Flux makes")

// fluxEngine plays the kubelet for Flux: until the scenario ends, each controller runs while its Deployment has replicas.
func (s *script) fluxEngine(args []string) error {
	if len(args) > 0 {
		return errUsage
	}
	storage := freeAddress(s.t)
	ctx, stop := context.WithCancel(s.ctx)
	var running sync.WaitGroup
	s.Defer(func() { stop(); running.Wait() })
	running.Go(func() {
		s.runWhileWanted(ctx, "source-controller", func() []string {
			return []string{"--storage-path=" + s.t.TempDir(), "--storage-addr=" + storage, "--storage-adv-addr=" + storage}
		})
	})
	for _, name := range []string{"kustomize-controller", "helm-controller"} {
		running.Go(func() { s.runWhileWanted(ctx, name, func() []string { return nil }) })
	}
	return nil
}

func (s *script) runWhileWanted(ctx context.Context, name string, flags func() []string) {
	var process *Process
	var log bytes.Buffer
	for tick := time.Tick(100 * time.Millisecond); process != nil || ctx.Err() == nil; <-tick {
		deployment, err := s.sandbox.Client.AppsV1().Deployments(systemNamespace).Get(ctx, name, metav1.GetOptions{})
		switch wanted := err == nil && *deployment.Spec.Replicas > 0; {
		case wanted && process == nil:
			cmd := exec.Command(filepath.Join(fluxControllers, name), append(flags(), "--metrics-addr=0", "--health-addr=127.0.0.1:0", "--requeue-dependency=1s")...)
			cmd.Env, cmd.Stdout, cmd.Stderr = []string{"KUBECONFIG=" + s.sandbox.Kubeconfig, "RUNTIME_NAMESPACE=" + systemNamespace}, &log, &log
			if process, err = StartProcess(cmd); err != nil {
				s.t.Error(err)
				return
			}
		case !wanted && process != nil:
			// One that has only just started does not handle the signal yet.
			if err := process.End(syscall.SIGTERM); process.cmd.ProcessState.ExitCode() > 0 {
				s.t.Errorf("%s: %v\n%s", name, err, &log)
			}
			process = nil
		}
	}
}

// recorded lists what a recording has, in the order to create it.
var recorded = []string{"namespaces", "secrets", "configmaps", "services", "deployments", "gitrepositories", "helmcharts", "helmreleases", "kustomizations"}

// stateOfFlux writes what Flux has made to a file if the tests run with -record, or creates what that file has.
func (s *script) stateOfFlux(args []string) error {
	placeholders := []string{"$COMMIT", s.Getenv("COMMIT"), "$REPO", s.Getenv("REPO")}
	switch {
	case len(args) != 2:
	case args[0] == "replay":
		return s.replay(strings.NewReplacer(placeholders...).Replace(s.ReadFile(args[1])))
	case args[0] == "record" && *rerecord:
		text, err := s.record()
		slices.Reverse(placeholders)
		return errors.Join(err, os.WriteFile(args[1], []byte(strings.NewReplacer(placeholders...).Replace(text)), 0o666))
	case args[0] == "record":
		return nil
	}
	return errUsage
}

// record gives one object on each line.
func (s *script) record() (string, error) {
	var text strings.Builder
	for _, kind := range recorded {
		objects, err := s.sandbox.objects(Ref{Kind: kind})
		if err != nil {
			return "", err
		}
		for _, selector := range []string{"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name", "owner=helm"} {
			list, err := objects.List(s.ctx, metav1.ListOptions{LabelSelector: selector})
			if err != nil {
				return "", err
			}
			for _, item := range list.Items {
				if !slices.Contains([]string{systemNamespace, "shop"}, cmp.Or(item.GetNamespace(), item.GetName())) {
					continue
				}
				for _, path := range [][]string{{"metadata", "uid"}, {"metadata", "resourceVersion"}, {"spec", "clusterIP"}, {"spec", "clusterIPs"}} {
					unstructured.RemoveNestedField(item.Object, path...)
				}
				line, _ := item.MarshalJSON() // it was JSON
				text.Write(line)
			}
		}
	}
	return text.String(), nil
}

func (s *script) replay(text string) error {
	for line := range strings.Lines(text) {
		var obj unstructured.Unstructured
		if err := obj.UnmarshalJSON([]byte(line)); err != nil {
			return err
		}
		objects, err := s.sandbox.objects(Ref{Namespace: obj.GetNamespace(), Kind: obj.GetKind()})
		if err != nil {
			return err
		}
		created, err := objects.Create(s.ctx, &obj, metav1.CreateOptions{})
		if err == nil && strings.Contains(obj.GetAPIVersion(), ".fluxcd.io/") {
			created.Object["status"] = obj.Object["status"]
			_, err = objects.UpdateStatus(s.ctx, created, metav1.UpdateOptions{})
		}
		if err == nil {
			owners, _ := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {ManagedFields: obj.GetManagedFields()}}) // as above
			_, err = objects.Patch(s.ctx, obj.GetName(), types.MergePatchType, owners, metav1.PatchOptions{})
		}
		if err != nil {
			return fmt.Errorf("replay %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
	}
	return nil
}

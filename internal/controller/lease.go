package controller

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"holdfast/internal/cluster"
	"holdfast/internal/watch"
)

var errLeaseLost = errors.New("lost the lease, so another reconciler may be at work; stopping")

// lead runs work while this process holds every lease. Standby is called if it has to wait for one.
func lead(ctx context.Context, api *watch.API, options Options, standby func(), work func(context.Context) error) error {
	client, err := coordination.NewForConfig(api.Config)
	if err != nil {
		return err
	}
	identity, unlock, err := claimIdentity(options.CacheDir)
	if err != nil {
		return err
	}
	defer unlock()
	// The leases outlast ctx, so that they are given up only after the work has stopped.
	holding, release := context.WithCancel(context.WithoutCancel(ctx))
	leading, lose := context.WithCancelCause(ctx)
	var electors sync.WaitGroup
	defer electors.Wait()
	defer release()
	defer lose(nil)
	leases := client.Leases(options.Namespace)
	for _, name := range append(cluster.FluxLeases, cluster.LeaseName) {
		if _, err := leases.Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) && name != cluster.LeaseName {
			continue
		}
		held := make(chan struct{})
		lock := &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Name: name, Namespace: options.Namespace}, Client: client,
			LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		}
		electors.Go(func() { holdLease(holding, lock, standby, func() { close(held) }, func() { lose(errLeaseLost) }) })
		select {
		case <-held:
		case <-leading.Done():
			return context.Cause(leading)
		}
	}
	settings, _ := json.Marshal(options.Settings) // strings always encode
	patch, _ := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: map[string]string{cluster.SettingsAnnotation: string(settings)}}})
	if _, err := leases.Patch(ctx, cluster.LeaseName, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("publish the settings: %w", err)
	}
	if err := work(leading); err != nil {
		return err
	}
	return context.Cause(leading)
}

func holdLease(ctx context.Context, lock *resourcelock.LeaseLock, standby, held, lost func()) {
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: lock, ReleaseOnCancel: true,
		LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leading context.Context) {
				held()
				<-leading.Done()
				lost()
			},
			OnStoppedLeading: func() {},
			OnNewLeader: func(holder string) {
				if holder != lock.Identity() && holder != "" {
					slog.Warn("waiting, since another reconciler holds the lease; stop it to let this one work", "lease", lock.LeaseMeta.Name, "holder", holder)
					standby()
				}
			},
		},
	})
}

// claimIdentity returns this process's name in leases. The name is kept in a
// locked file: whoever gets the lock knows that its last bearer is dead, and
// need not wait for the lease to run out.
func claimIdentity(cacheDir string) (identity string, unlock func(), err error) {
	host, _ := os.Hostname() // only for people to read
	identity = host + "_" + rand.Text()
	if err := os.MkdirAll(cacheDir, 0o700); err != nil {
		return "", nil, fmt.Errorf("%w; choose another folder with --cache-dir", err)
	}
	file, err := os.OpenFile(filepath.Join(cacheDir, "identity"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return "", nil, fmt.Errorf("%w; choose another folder with --cache-dir", err)
	}
	unlock = func() { _ = file.Close() }
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return identity, unlock, nil
	}
	// The name of another host means that the folder was copied.
	if kept, _ := io.ReadAll(file); len(kept) == len(identity) && string(kept[:len(host)+1]) == host+"_" {
		return string(kept), unlock, nil
	}
	if file.Truncate(0) == nil {
		_, _ = file.WriteAt([]byte(identity), 0) // without it, a restart only waits longer
	}
	return identity, unlock, nil
}

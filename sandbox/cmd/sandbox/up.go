package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"holdfast/sandbox/internal/cluster"
)

// up runs a cluster in the foreground. Once that is ready, it prints one line
// of JSON, and keeps the same in DIR/sandbox.json for as long as it runs.
// SIGUSR1 restarts the API server.
func up(ctx context.Context, bin string, args []string) error {
	opts := cluster.Options{Bin: bin}
	flags := flag.NewFlagSet("sandbox up", flag.ExitOnError)
	flags.StringVar(&opts.Dir, "dir", "", "the `folder` for kubeconfigs, Git repositories, data and logs")
	flags.BoolVar(&opts.NoWorkloads, "no-workloads", false, "leave off the controllers that make pods")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if opts.Dir == "" {
		return errors.New("up needs a folder to work in; pass --dir DIR")
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go onStdinClosed(cancel)
	restart := make(chan os.Signal, 1)
	signal.Notify(restart, syscall.SIGUSR1)

	c, running, err := cluster.Start(ctx, opts)
	if err != nil {
		return err
	}
	defer c.Stop()

	file, err := os.Create(filepath.Join(opts.Dir, "sandbox.json"))
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := json.NewEncoder(io.MultiWriter(file, os.Stdout)).Encode(struct {
		Ready bool `json:"ready"`
		cluster.Access
	}{true, c.Access}); err != nil {
		return err
	}

	for running.Err() == nil {
		select {
		case <-running.Done():
		case <-restart:
			if err := c.RestartAPIServer(); err != nil {
				return err
			}
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

// onStdinClosed lets a parent tie the sandbox to its own life by holding a pipe
// open. A terminal or /dev/null ties it to nothing.
func onStdinClosed(stop func()) {
	if info, err := os.Stdin.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		_, _ = io.Copy(io.Discard, os.Stdin) // An error means the same as the end.
		stop()
	}
}

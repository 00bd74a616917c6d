// Sandbox runs a local Kubernetes cluster and Git server for Holdfast's tests
// and demo. It expects the other binaries that `make` builds beside itself.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"holdfast/sandbox/internal/demo"
)

const usage = `usage:
  sandbox up --dir DIR [--no-workloads]   run a cluster until interrupted
  sandbox demo [--repository DIR]         show Holdfast repairing a cluster`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	// Being told to stop is the normal way to end, whatever it interrupts.
	if err := run(ctx, os.Args[1:]); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New("name a command\n" + usage)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	bin := filepath.Dir(self)

	switch args[0] {
	case "up":
		return up(ctx, bin, args[1:])
	case "demo":
		flags := flag.NewFlagSet("sandbox demo", flag.ExitOnError)
		repository := flags.String("repository", "examples", "the `folder` to serve as a Git repository")
		if err := flags.Parse(args[1:]); err != nil {
			return err
		}
		return demo.Run(ctx, demo.Options{Bin: bin, Repository: *repository, Out: os.Stdout})
	}
	return fmt.Errorf("unknown command %q\n%s", args[0], usage)
}

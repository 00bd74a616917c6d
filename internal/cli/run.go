package cli

import (
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"holdfast/internal/controller"
	"holdfast/internal/drift"
	"holdfast/internal/plan"
)

func runCommand(s *session) *cobra.Command {
	var options controller.Options
	command := &cobra.Command{
		Use:   "run",
		Short: "Run the reconciler",
		Long: `Run the reconciler, inside a cluster or against a kubeconfig, until it gets a signal.
It installs the CRDs that are missing, and serves all namespaces.`,
		Example: `  holdfast run
  holdfast run --url https://git.example.com/fleet.git --branch main --path ./clusters/prod`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if modes := []drift.Mode{drift.ModeHands, drift.ModeEnabled, drift.ModeWarn, drift.ModeDisabled}; !slices.Contains(modes, options.HelmDrift) {
				return fmt.Errorf("--helm-drift is %q; use one of %v", options.HelmDrift, modes)
			}
			if flags := command.Flags(); options.Root.URL == "" && (flags.Changed("branch") || flags.Changed("path")) {
				return fmt.Errorf("--branch and --path describe the repository of --url; pass that too")
			}
			if err := completeArtifacts(&options); err != nil {
				return err
			}
			api, err := s.connect()
			if err != nil {
				return err
			}
			logTo(s.Err)
			if err := controller.Run(command.Context(), api, options); err != nil {
				slog.Error("stopped", "error", err)
				return exit(exitFailed)
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVarP(&options.Namespace, "namespace", "n", defaultNamespace, "where to keep the lease and the applied records")
	flags.StringVar(&options.CacheDir, "cache-dir", defaultCacheDir(), "a folder for fetched files, which may be deleted at any time")
	flags.StringVar(&options.Listen, "listen", defaultListen(), "the `address` for /healthz, /readyz and /metrics")
	flags.BoolVar(&options.Profile, "profile", false, "also serve Go's profiles there, at /debug/pprof/")
	flags.StringVar(&options.ArtifactListen, "artifact-listen", defaultArtifactListen(), "the `address` at which to serve artifacts, to anyone who can reach it; empty for none")
	flags.StringVar(&options.ArtifactAddress, "artifact-address", "", "the `host` in the URLs of artifacts (default: the Service source-controller inside a cluster, else the listener's)")
	flags.StringVar(&options.Root.URL, "url", "", "create the root source and Kustomization for this Git repository")
	flags.StringVar(&options.Root.Branch, "branch", "main", "the root source's branch")
	flags.StringVar(&options.Root.Path, "path", "./", "the root Kustomization's folder")
	flags.StringSliceVar((*[]string)(&options.Hands), "hand-manager", nil, "a further field manager that is a person's tool; end it in * to match by prefix")
	flags.StringVar((*string)(&options.HelmDrift), "helm-drift", string(drift.ModeHands), "the drift `mode` of a HelmRelease that sets none: hands, enabled, warn or disabled")
	flags.IntVar(&options.MassDeletion, "mass-deletion", plan.DefaultMass, "hold a deletion of more than this many objects, if they are also more than half of their unit")
	flags.BoolVar(&options.Unguarded, "no-deletion-holds", false, "delete without waiting for approval, as Flux does")
	flags.BoolVar(&options.NoRemoteBases, "no-remote-bases", false, "refuse URLs in kustomization files")
	addLimitFlags(command, &options.Limits)
	return command
}

func defaultCacheDir() string {
	dir, err := os.UserCacheDir()
	if err != nil {
		dir = os.TempDir()
	}
	return filepath.Join(dir, "holdfast")
}

func inCluster() bool { return os.Getenv("KUBERNETES_SERVICE_HOST") != "" }

func defaultArtifactListen() string {
	if inCluster() {
		return ":9090"
	}
	return ""
}

// completeArtifacts checks the host for the URLs of artifacts, or fills in the one that Flux's consumers know.
func completeArtifacts(options *controller.Options) error {
	address := options.ArtifactAddress
	switch parsed, err := url.Parse("http://" + address); {
	case address == "" && inCluster():
		options.ArtifactAddress = "source-controller." + options.Namespace + ".svc.cluster.local."
	case address == "":
	case options.ArtifactListen == "":
		return errors.New("--artifact-address describes the listener of --artifact-listen; pass that too")
	case err != nil || parsed.Host != address:
		return errors.New("--artifact-address is not a host; write it like artifacts.example.com:9090")
	}
	return nil
}

func defaultListen() string {
	if inCluster() {
		return ":8080"
	}
	return "127.0.0.1:8080"
}

// logTo writes JSON lines with the keys that flux logs reads.
func logTo(out io.Writer) {
	logger := slog.New(slog.NewJSONHandler(out, &slog.HandlerOptions{ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		switch attr.Key {
		case slog.TimeKey:
			attr.Key = "ts"
		case slog.LevelKey:
			attr.Value = slog.StringValue(strings.ToLower(attr.Value.String()))
		}
		return attr
	}}))
	slog.SetDefault(logger)
	klog.SetSlogLogger(logger)
	// Helm prints values through the standard logger when it merges them.
	log.SetOutput(io.Discard)
}

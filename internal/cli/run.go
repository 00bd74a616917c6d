package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"

	"holdfast/internal/cluster"
	"holdfast/internal/controller"
	"holdfast/internal/drift"
	"holdfast/internal/install"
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
			if err := cmp.Or(checkRunFlags(command, options), completeArtifacts(&options)); err != nil {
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
	addRunFlags(command, &options)
	return command
}

func addRunFlags(command *cobra.Command, options *controller.Options) {
	flags := command.Flags()
	flags.StringVar(&options.Shard, "shard", "", "serve only the objects with this `key` in the label sharding.fluxcd.io/key (default: those with none)")
	flags.TextVar(&options.PodIP, "pod-ip", netip.Addr{}, "while leading, point the Services of Holdfast and of Flux at this `address`")
	flags.StringVar(&options.DefaultAccount, "default-service-account", "", "the `name` of the account that a unit acts as if it names none (default: Holdfast's own identity)")
	flags.BoolVar(&options.NoCrossNamespace, "no-cross-namespace-refs", false, "refuse references to other namespaces from units, generators, image automation, Alerts and Receivers")
	flags.StringVarP(&options.Namespace, "namespace", "n", defaultNamespace, "where to keep the lease and the applied records")
	flags.StringVar(&options.CacheDir, "cache-dir", defaultCacheDir(), "a folder for fetched files, which may be deleted at any time (default: holdfast in the user's cache folder)")
	flags.StringVar(&options.Listen, "listen", defaultListen(), "the `address` for /healthz, /readyz and /metrics (default: in a cluster :8080, else 127.0.0.1:8080)")
	flags.BoolVar(&options.Profile, "profile", false, "also serve Go's profiles there, at /debug/pprof/")
	flags.StringVar(&options.ArtifactListen, "artifact-listen", defaultArtifactListen(), "the `address` at which to serve artifacts, to anyone who can reach it; empty for none (default: in a cluster :9090, else none)")
	flags.StringVar(&options.ArtifactAddress, "artifact-address", "", "the `host` in the URLs of artifacts (default: with --pod-ip the shard's Service, in a cluster source-controller, else the listener's)")
	flags.StringVar(&options.WebhookListen, "webhook-listen", "", "the `address` at which to serve Receivers; empty for none")
	flags.StringSliceVar((*[]string)(&options.Hands), "hand-manager", nil, "a further field manager that is a person's tool; end it in * to match by prefix")
	flags.StringVar((*string)(&options.HelmDrift), "helm-drift", string(drift.ModeHands), "the drift `mode` of a HelmRelease that sets none: hands, enabled, warn or disabled")
	flags.IntVar(&options.MassDeletion, "mass-deletion", plan.DefaultMass, "hold a deletion of more than this many objects, if they are also more than half of their unit")
	flags.BoolVar(&options.Unguarded, "no-deletion-holds", false, "delete without waiting for approval, as Flux does")
	flags.BoolVar(&options.NoRemoteBases, "no-remote-bases", false, "refuse URLs in kustomization files")
	for _, name := range []string{"cache-dir", "listen", "artifact-listen"} {
		// These depend on the machine, and their help says how.
		flags.Lookup(name).DefValue = ""
	}
	addLimitFlags(command, &options.Limits)
	addRootFlags(command, &options.Root)
}

func checkRunFlags(command *cobra.Command, options controller.Options) error {
	modes := []drift.Mode{drift.ModeHands, drift.ModeEnabled, drift.ModeWarn, drift.ModeDisabled}
	switch {
	case !slices.Contains(modes, options.HelmDrift):
		return fmt.Errorf("--helm-drift is %q; use one of %v", options.HelmDrift, modes)
	case validation.IsDNS1123Label(cluster.LeaseOf(options.Shard)) != nil || strings.HasSuffix(options.Shard, "-"):
		return fmt.Errorf("--shard is %q; use up to 54 lower-case letters, digits and inner hyphens", options.Shard)
	case options.DefaultAccount != "" && validation.IsDNS1123Subdomain(options.DefaultAccount) != nil:
		return fmt.Errorf("--default-service-account is %q; give the name of an account, with no namespace", options.DefaultAccount)
	case options.Root.IsSSH() && options.Root.Secret == "":
		return errors.New("--url needs a key for SSH; name its Secret with --secret, or have holdfast install make one")
	}
	return checkRootFlags(command, options.Root)
}

func addRootFlags(command *cobra.Command, root *install.Root) {
	command.Flags().StringVar(&root.URL, "url", "", "create the root source and Kustomization for this Git repository")
	command.Flags().StringVar(&root.Branch, "branch", "main", "the root source's branch")
	command.Flags().StringVar(&root.Path, "path", "./", "the root Kustomization's folder")
	command.Flags().StringVar(&root.Secret, "secret", "", "the `name` of the Secret with the repository's credentials")
}

func checkRootFlags(command *cobra.Command, root install.Root) error {
	for _, name := range []string{"branch", "path", "secret", "known-hosts"} {
		if root.URL == "" && command.Flags().Changed(name) {
			return fmt.Errorf("--%s describes the repository of --url; pass that too", name)
		}
	}
	return nil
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
	case address == "" && options.PodIP.IsValid() && options.ArtifactListen != "":
		options.ArtifactAddress = cluster.LeaseOf(options.Shard) + "." + options.Namespace + ".svc"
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

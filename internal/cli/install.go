package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"holdfast/internal/cluster"
	"holdfast/internal/controller"
	"holdfast/internal/install"
	"holdfast/internal/object"
	"holdfast/internal/takeover"
	"holdfast/internal/watch"
)

// installing holds the flags that describe an installation.
type installing struct {
	install.Options
	// settings are what the flags for run amount to.
	settings cluster.Settings
}

func (i *installing) addFlags(command *cobra.Command) {
	command.Flags().StringVar(&i.Image, "image", "", "the `image` to run, as make image builds it")
	command.Flags().Int32Var(&i.Replicas, "replicas", 1, "how many pods; all but one stand by")
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) > 0 && command.ArgsLenAtDash() != 0 {
			return fmt.Errorf("%s takes no argument but flags for holdfast run, after --", command.CommandPath())
		}
		return nil
	}
}

// complete takes from the present installation, which may be nil, whatever the command line does not say.
func (i *installing) complete(command *cobra.Command, present *install.Options) error {
	if i.Flags = command.Flags().Args(); present != nil {
		if i.Image = cmp.Or(i.Image, present.Image); command.ArgsLenAtDash() < 0 {
			i.Flags = present.Flags
		}
		if !command.Flags().Changed("replicas") {
			i.Replicas = present.Replicas
		}
	}
	if i.Replicas < 1 {
		return errors.New("--replicas must be 1 or more")
	}
	var options controller.Options
	run := &cobra.Command{}
	addRunFlags(run, &options)
	err := run.Flags().Parse(i.Flags)
	if err == nil && run.Flags().NArg() > 0 {
		err = fmt.Errorf("%q is no flag", run.Flags().Arg(0))
	}
	for _, name := range []string{"namespace", "shard", "url", "listen", "artifact-listen", "webhook-listen", "pod-ip"} {
		if run.Flags().Changed(name) {
			err = fmt.Errorf("--%s is the installation's to set", name)
		}
	}
	options.Shard = i.Shard
	if err = cmp.Or(err, checkRunFlags(run, options)); err != nil {
		return fmt.Errorf("the flags for holdfast run: %w", err)
	}
	i.settings = options.Settings
	return nil
}

type installFlags struct {
	installing
	root       install.Root
	knownHosts string
	export     bool
}

type installResult struct {
	Image     string             `json:"image"`
	DeployKey *install.DeployKey `json:"deployKey,omitempty"`
	// Flux lists the controllers that the reconciler waits for.
	Flux []string `json:"flux,omitempty"`
}

func installCommand(s *session) *cobra.Command {
	var f installFlags
	command := &cobra.Command{
		Use:   "install [-- FLAG...]",
		Short: "Install or upgrade the reconciler",
		Long: `Apply the namespace, the CRDs that are missing, RBAC and the Deployment, and wait until that is ready.
Flags after -- go to holdfast run. An upgrade keeps the image, the replicas and those flags unless you give new ones.

With --url it also creates the root source and Kustomization. For SSH it makes a deploy key, unless the Secret exists,
and prints the public half. Beside a running Flux the reconciler waits; see holdfast migrate.`,
		Example: `  holdfast install --image registry.example.com/holdfast:1 --url ssh://git@git.example.com/fleet.git --path ./clusters/prod
  holdfast install --image registry.example.com/holdfast:1 --replicas 2 -- --default-service-account=default
  holdfast install --image registry.example.com/holdfast:1 --export > holdfast.yaml`,
	}
	s.administering(command, func(ctx context.Context) error {
		if err := checkRootFlags(command, f.root); err != nil {
			return err
		}
		if f.Namespace = s.system; f.root.IsSSH() {
			f.root.Secret = cmp.Or(f.root.Secret, s.system)
		}
		if f.export {
			return f.print(s, command)
		}
		return f.apply(ctx, s, command)
	})
	f.addFlags(command)
	addRootFlags(command, &f.root)
	flags := command.Flags()
	flags.StringVar(&f.Shard, "shard", "", "install the shard for this `key` of sharding.fluxcd.io/key")
	flags.Lookup("secret").Usage += " (default for SSH: that of the namespace)"
	flags.StringVar(&f.knownHosts, "known-hosts", "", "a `file` with the SSH host's keys (default: ask the host, and print its fingerprint)")
	flags.BoolVar(&f.export, "export", false, "print the manifests, less any Secret, and need no cluster")
	return command
}

func (f *installFlags) complete(command *cobra.Command, present *install.Options) error {
	if err := f.installing.complete(command, present); err != nil {
		return err
	}
	if f.Image == "" {
		return errors.New("name the image with --image; make image builds one")
	}
	if f.settings.DefaultAccount != "" {
		f.root.Account = install.Account
	}
	return nil
}

func (f *installFlags) print(s *session, command *cobra.Command) error {
	if err := f.complete(command, nil); err != nil {
		return err
	}
	base, baseErr := install.Base(f.Namespace)
	manifests, err := f.Manifests()
	if err = cmp.Or(baseErr, err); err != nil {
		return err
	}
	for _, manifest := range slices.Concat(base, manifests, f.root.Manifests(f.Namespace)) {
		if err := printManifest(s, manifest); err != nil {
			return err
		}
	}
	if f.root.Secret != "" {
		say(s.Err, "The Secret %s is not printed. Create it yourself, or run this without --export.", f.root.Secret)
	}
	return nil
}

func printManifest(s *session, manifest runtime.Object) error {
	obj, err := object.From(manifest)
	if err != nil {
		return err
	}
	text, err := yaml.Marshal(obj.Object)
	say(s.Out, "---\n%s", bytes.TrimSpace(text))
	return err
}

func (f *installFlags) apply(ctx context.Context, s *session, command *cobra.Command) error {
	api, err := s.connect()
	if err != nil {
		return err
	}
	present, err := install.Present(ctx, api, f.Namespace, f.Shard)
	if err == nil && present == nil && f.Shard != "" {
		// A new shard is like the main reconciler.
		present, err = install.Present(ctx, api, f.Namespace, "")
	}
	if err = cmp.Or(err, f.complete(command, present)); err != nil {
		return err
	}
	result := installResult{Image: f.Image}
	flux, err := takeover.Look(ctx, api, f.Namespace)
	if err = cmp.Or(err, flux.Misplaced()); err != nil {
		return err
	}
	if err := install.Prepare(ctx, api, f.Namespace); err != nil {
		return err
	}
	if f.root.IsSSH() {
		if result.DeployKey, err = f.ensureKey(ctx, s, api); err != nil {
			return err
		}
	}
	if err := f.root.Create(ctx, api, f.Namespace); err != nil {
		return err
	}
	if err := f.Apply(ctx, api); err != nil {
		return err
	}
	switch result.Flux = flux.Wanted(); {
	case printJSON(s, result):
	case result.Flux != nil:
		say(s.Out, "Holdfast is installed in %s, and waits, since Flux runs this cluster. Next: holdfast migrate --dry-run", f.Namespace)
	default:
		say(s.Out, "Holdfast is running in %s. Next: holdfast status", f.Namespace)
	}
	return nil
}

func (f *installFlags) ensureKey(ctx context.Context, s *session, api *watch.API) (_ *install.DeployKey, err error) {
	var knownHosts []byte
	if f.knownHosts != "" {
		if knownHosts, err = os.ReadFile(f.knownHosts); err != nil {
			return nil, err
		}
	}
	key, err := f.root.EnsureKey(ctx, api, f.Namespace, knownHosts)
	if err != nil || s.output != "" {
		return &key, err
	}
	if key.HostFingerprint != "" {
		say(s.Out, "The host's key is %s. Compare that with the one that the host publishes.", key.HostFingerprint)
	}
	if key.Public != "" {
		say(s.Out, "Give this deploy key read access to the repository:\n%s", plain(key.Public))
	}
	return &key, nil
}

type uninstallResult struct {
	// FluxStopped is set if Flux is there, and stays scaled to zero.
	FluxStopped bool `json:"fluxStopped,omitempty"`
}

func uninstallCommand(s *session) *cobra.Command {
	var all, yes bool
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the reconciler, and leave the workloads running",
		Long: `Stop every shard, and delete the Deployments and their RBAC. Nothing that Holdfast has applied is pruned or
uninstalled. The Flux objects and the applied records stay, so a later install goes on where this one ended.`,
		Example: "  holdfast uninstall\n  holdfast uninstall --all --yes",
		Args:    cobra.NoArgs,
	}
	s.administering(command, func(ctx context.Context) error {
		api, err := s.connect()
		if err == nil && !yes {
			err = s.confirm(fmt.Sprintf("Remove Holdfast from %s at %s? Workloads keep running.", s.system, api.Config.Host))
		}
		if err != nil {
			return err
		}
		if err := install.Uninstall(ctx, api, s.system, all); err != nil {
			return err
		}
		flux, err := takeover.Look(ctx, api, s.system)
		switch result := (uninstallResult{flux.Controllers != nil && flux.Wanted() == nil}); {
		case err != nil || printJSON(s, result):
		case result.FluxStopped:
			say(s.Out, "Holdfast is removed, and Flux is still stopped. To start Flux: holdfast migrate --back")
		default:
			say(s.Out, "Holdfast is removed. What it applied keeps running.")
		}
		return err
	})
	command.Flags().BoolVar(&all, "all", false, "also delete the CRDs with all Flux objects, the records and the journals")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return command
}

// administering completes a command that is about the installation as a whole.
func (s *session) administering(command *cobra.Command, run func(context.Context) error) {
	s.addCommonFlags(command)
	command.Flags().StringVarP(&s.system, "namespace", "n", defaultNamespace, "the same as --system-namespace")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := s.checkOutput(command); err != nil {
			return err
		}
		ctx, cancel := s.limit(command)
		defer cancel()
		err := run(ctx)
		if errors.Is(err, install.ErrUnfinished) {
			say(s.Err, "holdfast: %s", plain(err.Error()))
			return exit(exitUnfinished)
		}
		return err
	}
}

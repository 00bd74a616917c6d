// Package cli is the command line. It only parses and presents: the work is in
// packages client and controller. Start at [Main].
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"holdfast/internal/client"
	"holdfast/internal/isolate"
	"holdfast/internal/watch"
)

// Exit codes. Where several apply, the order is 2, 1, 4, 3.
const (
	exitDone       = 0
	exitFailed     = 1 // failed, or different
	exitNoAnswer   = 2 // usage, access, or no reconciler
	exitUnfinished = 3
	exitHeld       = 4 // by a person
)

// exit is an outcome that has been printed, and needs only its code.
type exit int

func (e exit) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

func exitFor(state client.State) error {
	switch state {
	case client.Failed, client.Drifted:
		return exit(exitFailed)
	case client.Paused, client.Held:
		return exit(exitHeld)
	case client.Progressing, client.Waiting:
		return exit(exitUnfinished)
	}
	return nil
}

// Streams are a command's input and output. Results go to Out, and progress to Err.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
	// Interactive is set if a person can answer a prompt.
	Interactive bool
	// Width is that of the terminal that Out is, or 0.
	Width int
	// Program is the name that the binary was called by.
	Program string
}

// Main runs one command, and returns its exit code.
func Main(ctx context.Context, args []string, streams Streams) int {
	if len(args) == 1 && args[0] == isolate.Command {
		isolate.Serve(streams.In, streams.Out)
	}
	root := newRoot(&session{Streams: streams})
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if code, printed := errors.AsType[exit](err); printed {
		return int(code)
	}
	if err != nil {
		say(streams.Err, "holdfast: %v", err)
		return exitNoAnswer
	}
	return exitDone
}

// say prints one line. There is nowhere to report that the terminal is gone.
func say(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) }

// session holds the flags that all commands share.
type session struct {
	Streams
	kubeconfig, context string
	namespace, system   string
	output              string
	timeout             time.Duration
}

const defaultNamespace = "flux-system"

func newRoot(s *session) *cobra.Command {
	root := &cobra.Command{
		Use:   "holdfast",
		Short: "Keep a Kubernetes cluster equal to Git",
		Long: `Holdfast keeps a Kubernetes cluster equal to Git, Helm releases included. It serves the Flux v2 APIs.

A TARGET is name, namespace/name, kind/name or kind/namespace/name: a unit (a Kustomization or a
HelmRelease), a source or a managed object. No target means everything that you may read.

Exit codes: 0 done or equal, 1 failed or different, 2 could not answer, 3 not finished, 4 held by a person.`,
		Version: version(), SilenceUsage: true, SilenceErrors: true,
	}
	if filepath.Base(s.Program) == "kubectl-holdfast" {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl holdfast"}
	}
	root.SetOut(s.Out)
	root.SetErr(s.Err)
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, command.CommandPath())
	})
	root.PersistentFlags().StringVar(&s.kubeconfig, "kubeconfig", "", "the kubeconfig file (default $KUBECONFIG, ~/.kube/config, or the pod's account)")
	root.PersistentFlags().StringVar(&s.context, "context", "", "the kubeconfig context")
	root.AddCommand(runCommand(s), statusCommand(s), syncCommand(s), diffCommand(s), buildCommand(s), driftCommand(s), logCommand(s), pauseCommand(s), resumeCommand(s), rollbackCommand(s), approveCommand(s),
		installCommand(s), uninstallCommand(s), checkCommand(s), migrateCommand(s), uiCommand(s),
		&cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs, Run: func(*cobra.Command, []string) { say(s.Out, "holdfast %s", version()) }})
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (s *session) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: s.context})
}

func (s *session) connect() (*watch.API, error) {
	config, err := s.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG, or pass --kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	return watch.Connect(config)
}

// asking completes a command that asks a cluster about a target.
func (s *session) asking(command *cobra.Command, run func(ctx context.Context, c *client.Client, target string) error) *cobra.Command {
	s.addCommonFlags(command)
	command.Flags().StringVarP(&s.namespace, "namespace", "n", "", "look only at this namespace")
	if command.Args == nil {
		command.Args = cobra.MaximumNArgs(1)
	}
	command.ValidArgsFunction = s.complete
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := s.checkOutput(command); err != nil {
			return err
		}
		c, err := s.client()
		if err != nil {
			return err
		}
		ctx, cancel := s.limit(command)
		defer cancel()
		return run(ctx, c, append(args, "")[0])
	}
	return command
}

func (s *session) addCommonFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&s.system, "system-namespace", defaultNamespace, "the reconciler's namespace")
	flags.StringVarP(&s.output, "output", "o", "", strings.Join(formats(command), " or "))
	flags.DurationVar(&s.timeout, "timeout", 5*time.Minute, "how long to wait; 0 is for ever")
}

// limit returns the command's context under --timeout. One that follows for ever has no default.
func (s *session) limit(command *cobra.Command) (context.Context, context.CancelFunc) {
	flags := command.Flags()
	if endless := (flags.Changed("follow") || flags.Changed("watch")) && !flags.Changed("timeout"); s.timeout <= 0 || endless {
		return context.WithCancel(command.Context())
	}
	return context.WithTimeout(command.Context(), s.timeout)
}

func (s *session) client() (*client.Client, error) {
	api, err := s.connect()
	if err != nil {
		return nil, err
	}
	home, _, _ := s.loader().Namespace() // the configuration has just been read
	return client.New(api, client.Options{Namespace: s.namespace, Home: home, System: s.system}), nil
}

// moreFormats is the annotation of a command that prints more than JSON.
const moreFormats = "formats"

func formats(command *cobra.Command) []string {
	return strings.Fields("json " + command.Annotations[moreFormats])
}

func (s *session) checkOutput(command *cobra.Command) error {
	if s.output != "" && !slices.Contains(formats(command), s.output) {
		return fmt.Errorf("there is no output format %q; use -o %s", s.output, strings.Join(formats(command), " or "))
	}
	return nil
}

// complete offers live targets. A shell has nowhere to show why there are none.
func (s *session) complete(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	c, err := s.client()
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(command.Context(), 3*time.Second)
	defer cancel()
	targets, _ := c.Targets(ctx, typed, client.Name)
	return targets, cobra.ShellCompDirectiveNoFileComp
}

// printJSON prints the result if JSON was asked for, and reports whether it was.
func printJSON[T any](s *session, result T) bool {
	if s.output == "json" {
		encoder := json.NewEncoder(s.Out)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(result) // as in say
	}
	return s.output == "json"
}

// confirm asks a person, or in a pipe names the flag that would answer.
func (s *session) confirm(question string) error {
	if !s.Interactive {
		return fmt.Errorf("%s Pass --yes to go ahead", question)
	}
	_, _ = fmt.Fprintf(s.Err, "%s [y/N] ", question)
	var answer string
	if _, _ = fmt.Fscanln(s.In, &answer); answer != "y" && answer != "yes" {
		say(s.Err, "Nothing was changed.")
		return exit(exitHeld)
	}
	return nil
}

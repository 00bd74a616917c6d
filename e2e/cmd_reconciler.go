package e2e

import (
	"errors"
	"fmt"
	"strconv"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// control drives the scenario's own [Reconciler], or with -as a further one. Start sets $PID. Freeze and thaw
// are a machine that stalls. Ends waits for the process to end by itself with a code, and logs for a line.
func (s *script) control(args []string) error {
	flags := newFlags()
	as := flags.String("as", "", "")
	if flags.Parse(args) != nil || flags.NArg() == 0 {
		return errUsage
	}
	verb, rest := flags.Arg(0), flags.Args()[1:]
	if !s.alone && verb != "logs" && verb != "neverlogs" {
		return errors.New("the reconciler is shared with other scenarios; move this one to testdata/alone")
	}
	r := s.reconciler
	if *as != "" {
		if s.others[*as] == nil {
			s.others[*as] = s.sandbox.Reconciler(s.t)
		}
		r = s.others[*as]
	}
	plain := map[string]func() error{
		"stop": r.Stop, "kill": r.Kill, "restart": r.Restart,
		"freeze": func() error { return r.Signal(syscall.SIGSTOP) }, "thaw": func() error { return r.Signal(syscall.SIGCONT) },
	}
	switch {
	case verb == "start":
		err := r.Start(rest...)
		if err == nil {
			s.Setenv("PID", strconv.Itoa(r.running.PID()))
		}
		return err
	case plain[verb] != nil && len(rest) == 0:
		return plain[verb]()
	case len(rest) != 1:
	case verb == "ends":
		return r.Ends(rest[0])
	case verb == "logs":
		return Eventually(func() error {
			if r.Log(rest[0]) == "" {
				return fmt.Errorf("no line has %q in:\n%s", rest[0], r.Log(""))
			}
			return nil
		})
	case verb == "neverlogs":
		if found := r.Log(rest[0]); found != "" {
			return fmt.Errorf("the log has %s", found)
		}
		return nil
	}
	return errUsage
}

// otherCluster starts a second sandbox, and writes its admin's kubeconfig to a file.
func (s *script) otherCluster(args []string) error {
	if len(args) != 1 {
		return errUsage
	}
	other, err := StartSandbox()
	if err != nil {
		return err
	}
	s.t.Cleanup(func() {
		if err := other.Close(); err != nil {
			s.t.Error(err)
		}
	})
	if _, err := other.Client.CoreV1().Namespaces().Create(s.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}, metav1.CreateOptions{}); err != nil {
		return err
	}
	return other.WriteKubeconfig(s.MkAbs(args[0]), s.namespace)
}

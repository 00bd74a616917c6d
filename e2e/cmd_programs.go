package e2e

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// eventually runs a program until it succeeds and its output matches. The
// commands stdout and stderr then see the last run.
func (s *script) eventually(args []string) error {
	flags := newFlags()
	pattern := flags.String("stdout", "", "")
	if flags.Parse(args) != nil || flags.NArg() == 0 {
		return errUsage
	}
	want, err := regexp.Compile("(?m)" + *pattern)
	if err != nil {
		return err
	}
	// Each try is a process and a piece of transcript, so they are spaced out.
	return poll(2*time.Second, func() error {
		err := s.Exec(flags.Arg(0), flags.Args()[1:]...)
		switch {
		case errors.Is(err, exec.ErrNotFound):
			return hopeless{err}
		case err == nil && !want.MatchString(s.ReadFile("stdout")):
			return fmt.Errorf("no match for %#q in stdout", *pattern)
		}
		return err
	})
}

// exits runs a program, and demands one exit code.
func (s *script) exits(args []string) error {
	if len(args) < 2 {
		return errUsage
	}
	want, err := strconv.Atoi(args[0])
	if err != nil {
		return errUsage
	}
	got := 0
	err = s.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else if err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("%s exited with %d, want %d", args[1], got, want)
	}
	return nil
}

// metric waits until the reconciler's metrics match.
func (s *script) metric(args []string) error {
	if len(args) != 1 {
		return errUsage
	}
	want, err := regexp.Compile("(?m)" + args[0])
	if err != nil {
		return err
	}
	return Eventually(func() error {
		metrics, err := s.reconciler.Get("/metrics")
		if err == nil && !want.MatchString(metrics) {
			return fmt.Errorf("no match for %#q in the metrics; those of that name are:\n%s", args[0], namesakes(metrics, args[0]))
		}
		return err
	})
}

var metricName = regexp.MustCompile(`\w+`)

// namesakes returns the samples whose names start with the first word of pattern.
func namesakes(metrics, pattern string) string {
	samples := regexp.MustCompile("(?m)^" + metricName.FindString(pattern) + ".*")
	return strings.Join(samples.FindAllString(metrics, 40), "\n")
}

// keep sets a variable to the output of the last program.
func (s *script) keep(args []string) error {
	if len(args) != 1 {
		return errUsage
	}
	s.Setenv(args[0], strings.TrimSpace(s.ReadFile("stdout")))
	return nil
}

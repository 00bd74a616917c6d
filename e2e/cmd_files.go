package e2e

import (
	"cmp"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// commit commits and pushes $WORK/repo to $REPO, or $WORK/DIR to $REPO-DIR, and
// sets $COMMIT and $SHORT. The branch is main unless -b names another.
func (s *script) commit(args []string) error {
	flags := newFlags()
	dir, branch := flags.String("C", "repo", ""), flags.String("b", "main", "")
	if flags.Parse(args) != nil {
		return errUsage
	}
	repo, err := s.repo(*dir)
	if err != nil {
		return err
	}
	hash, err := repo.Commit(*branch, cmp.Or(strings.Join(flags.Args(), " "), "Change the cluster"))
	if err != nil {
		return err
	}
	s.Setenv("COMMIT", hash)
	s.Setenv("SHORT", hash[:7])
	s.Logf("[committed %s]", hash[:7])
	return nil
}

// gitServer takes one repository down, slows it, or puts it right again.
func (s *script) gitServer(args []string) error {
	var act func(*Repo) error
	switch {
	case len(args) >= 1 && args[0] == "down":
		act, args = (*Repo).Down, args[1:]
	case len(args) >= 1 && args[0] == "up":
		act, args = (*Repo).Up, args[1:]
	case len(args) >= 2 && args[0] == "delay":
		delay, err := time.ParseDuration(args[1])
		if err != nil {
			return err
		}
		act, args = func(r *Repo) error { return r.Delay(delay) }, args[2:]
	}
	dir, ok := optional(args, "repo")
	if act == nil || !ok {
		return errUsage
	}
	repo, err := s.repo(dir)
	if err != nil {
		return err
	}
	return act(repo)
}

// replace replaces each OLD in a file, which must have one. In OLD and NEW, \n
// stands for a line break.
func (s *script) replace(args []string) error {
	if len(args) != 3 {
		return errUsage
	}
	from, to := strings.ReplaceAll(args[1], `\n`, "\n"), strings.ReplaceAll(args[2], `\n`, "\n")
	text := s.ReadFile(args[0])
	if !strings.Contains(text, from) {
		return fmt.Errorf("%s does not contain %q", args[0], from)
	}
	return os.WriteFile(s.MkAbs(args[0]), []byte(strings.ReplaceAll(text, from, to)), 0o666)
}

// copyTree copies the files under SRC to DST, over any that are there. The
// copies are writable even if the originals are not.
func (s *script) copyTree(args []string) error {
	if len(args) != 2 {
		return errUsage
	}
	source, target := filepath.Clean(s.MkAbs(args[0])), s.MkAbs(args[1])
	return filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		copied := filepath.Join(target, strings.TrimPrefix(path, source))
		if entry.IsDir() {
			return os.MkdirAll(copied, 0o777)
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(copied, content, 0o666)
	})
}

// optional returns the only argument, or fallback if there is none.
func optional(args []string, fallback string) (value string, ok bool) {
	if len(args) == 0 {
		return fallback, true
	}
	return args[0], len(args) == 1
}

const releaseManifest = `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %s, namespace: %s}
spec:
  interval: 1h
  chart:
    spec: {chart: ./chart, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: repo}}
`

// release writes a HelmRelease of the folder "chart" in the GitRepository
// "repo". Each further argument is a line of its spec, in which $NS is expanded.
func (s *script) release(args []string) error {
	if len(args) < 2 {
		return errUsage
	}
	text := fmt.Sprintf(releaseManifest, args[1], s.namespace)
	for _, line := range args[2:] {
		text += "  " + strings.ReplaceAll(line, "$NS", s.namespace) + "\n"
	}
	return writeFile(s.MkAbs(args[0]), []byte(text))
}

// noise writes a file that cannot be compressed.
func (s *script) noise(args []string) error {
	if len(args) != 2 {
		return errUsage
	}
	size, err := strconv.Atoi(args[1])
	if err != nil {
		return errUsage
	}
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content) // it never fails
	return writeFile(s.MkAbs(args[0]), content)
}

func writeFile(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	return os.WriteFile(name, content, 0o666)
}

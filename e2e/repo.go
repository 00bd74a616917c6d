package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// gitEnv gives git an identity, and shields it from the user's configuration.
var gitEnv = []string{
	"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.test",
	"GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.test",
	"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0",
}

// A Repo is a repository on the sandbox's Git server, and its working copy.
type Repo struct {
	URL  string
	Dir  string // the working copy, whose origin is URL
	bare string
}

// Repo returns the repository of this name, with its working copy in dir. It
// creates either if need be, and keeps the files that dir already has.
func (s *Sandbox) Repo(name, dir string) (*Repo, error) {
	r := &Repo{URL: s.GitURL + "/" + name, Dir: dir, bare: filepath.Join(s.GitDir, name)}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	if !exists(r.bare) {
		if _, err := r.Git("init", "--bare", "--initial-branch=main", r.bare); err != nil {
			return nil, err
		}
	}
	if exists(filepath.Join(dir, ".git")) {
		return r, nil
	}
	return r, r.gitSteps([]string{"init", "--initial-branch=main"}, []string{"remote", "add", "origin", r.URL})
}

// Commit commits the working copy, exactly as it is, on top of a branch, and
// returns the hash. A new branch starts at the last commit. The push takes tags
// along, and goes around the server, so that it works while that is down or slow.
func (r *Repo) Commit(branch, message string) (string, error) {
	ref := "refs/heads/" + branch
	// This fails, as it should, if the branch exists or nothing is committed yet.
	_, _ = r.Git("branch", branch)
	if err := r.gitSteps(
		[]string{"symbolic-ref", "HEAD", ref},
		[]string{"add", "--all"},
		[]string{"commit", "--allow-empty", "--message", message},
		[]string{"push", "--force", "--tags", r.bare, ref},
	); err != nil {
		return "", err
	}
	return r.Git("rev-parse", "HEAD")
}

// Down makes the server answer 503 for this repository.
func (r *Repo) Down() error { return os.WriteFile(filepath.Join(r.bare, "sandbox-down"), nil, 0o666) }

// Delay makes the server hold back each answer about this repository.
func (r *Repo) Delay(delay time.Duration) error {
	return os.WriteFile(filepath.Join(r.bare, "sandbox-delay"), []byte(delay.String()), 0o666)
}

// Up undoes Down and Delay.
func (r *Repo) Up() error {
	return errors.Join(os.RemoveAll(filepath.Join(r.bare, "sandbox-down")), os.RemoveAll(filepath.Join(r.bare, "sandbox-delay")))
}

// Git runs git in the working copy and returns its output, trimmed.
func (r *Repo) Git(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("git", args...)
	// Nothing else is inherited: under a Git hook, GIT_DIR names the project's own repository.
	cmd.Dir, cmd.Env, cmd.Stderr = r.Dir, append([]string{"PATH=" + os.Getenv("PATH")}, gitEnv...), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

func (r *Repo) gitSteps(steps ...[]string) error {
	for _, args := range steps {
		if _, err := r.Git(args...); err != nil {
			return err
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
